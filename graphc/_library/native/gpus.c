/* What all contexts on one GPU share: the weights and the kernels. They stay for as long as any of those lives. */

typedef struct Gpu {
    int32_t number, users;
    int device;
    void *context; /* The primary one, which is also that of the CUDA runtime and so of the program's own memory. */
    char *weights;
    struct Gpu *next;
    struct { void *module, *function; } kernels[];
} Gpu;

/* The caller of each function here holds it. */
static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static Gpu *gpus;

#define LOCKED(call)                           \
    ({                                         \
        pthread_mutex_lock(&gpus_lock);        \
        graphc_status locked = (call);         \
        pthread_mutex_unlock(&gpus_lock);      \
        locked;                                \
    })

static graphc_status join_gpu(int32_t number, Gpu **joined, graphc_error *error) {
    TRY(start_driver(error));
    Gpu *gpu = gpus;
    while (gpu && gpu->number != number) gpu = gpu->next;
    if (!gpu) {
        int count, device;
        void *context;
        TRY(CU(cuDeviceGetCount, &count));
        if (number < 0 || number >= count)
            return fail(error, GRAPHC_NO_GPU, "There is no GPU %d: this machine has %d, numbered from 0.", number,
                        count);
        TRY(CU(cuDeviceGet, &device, number));
        TRY(CU(cuDevicePrimaryCtxRetain, &context, device));
        if (!(gpu = calloc(1, sizeof *gpu + sizeof *gpu->kernels * (size_t)tables->kernel_count))) {
            driver.cuDevicePrimaryCtxRelease_v2(device);
            return fail(error, GRAPHC_NO_MEMORY, "Cannot allocate a context.");
        }
        gpu->number = number, gpu->device = device, gpu->context = context, gpu->next = gpus, gpus = gpu;
    }
    gpu->users++, *joined = gpu;
    return GRAPHC_OK;
}

static graphc_status leave_gpu(Gpu *gpu) {
    if (--gpu->users) return GRAPHC_OK;
    if (!driver.cuCtxPushCurrent_v2(gpu->context)) {
        for (int32_t i = 0; i < tables->kernel_count; i++)
            if (gpu->kernels[i].module) driver.cuModuleUnload(gpu->kernels[i].module);
        if (gpu->weights) driver.cuMemFree_v2(gpu->weights);
        driver.cuCtxPopCurrent_v2(&(void *){NULL});
    }
    driver.cuDevicePrimaryCtxRelease_v2(gpu->device);
    Gpu **link = &gpus;
    while (*link != gpu) link = &(*link)->next;
    *link = gpu->next;
    free(gpu);
    return GRAPHC_OK;
}

/* The functions below need the GPU's context to be current. */

static graphc_status allocate_on(const Gpu *gpu, int64_t bytes, const char *purpose, char **start,
                                 graphc_error *error) {
    graphc_status status = CU(cuMemAlloc_v2, start, (size_t)larger(bytes, 1));
    if (status != GRAPHC_OK) *start = NULL;
    if (status != GRAPHC_NO_MEMORY) return status;
    return fail(error, status, "GPU %d has no room for %" PRId64 " bytes of %s.", gpu->number, bytes, purpose);
}

static graphc_status upload_weights(Gpu *gpu, const char *weights, void *stream, graphc_error *error) {
    if (gpu->weights) return GRAPHC_OK;
    char *copy;
    TRY(allocate_on(gpu, (int64_t)tables->weights_bytes, "weights; free some, or use another GPU", &copy, error));
    graphc_status status = CU(cuMemcpyHtoDAsync_v2, copy, weights, tables->weights_bytes, stream);
    if (status == GRAPHC_OK) status = CU(cuStreamSynchronize, stream);
    if (status == GRAPHC_OK) gpu->weights = copy;
    else driver.cuMemFree_v2(copy);
    return status;
}

/* The driver compiles PTX slowly, so a Program's kernels wait until it is needed. */
static graphc_status load_kernels(Gpu *gpu, const Program *program, graphc_error *error) {
    for (const Step *step = program->steps; step < program->steps + program->step_count; step++) {
        if (step->kind != LAUNCH || gpu->kernels[step->target].function) continue;
        void *module, *function;
        TRY(CU(cuModuleLoadData, &module, tables->kernels[step->target].code));
        graphc_status status = CU(cuModuleGetFunction, &function, module, KERNEL_NAME);
        if (status != GRAPHC_OK) return driver.cuModuleUnload(module), status;
        gpu->kernels[step->target].module = module, gpu->kernels[step->target].function = function;
    }
    return GRAPHC_OK;
}
