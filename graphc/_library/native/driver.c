/* NVIDIA's driver, which is found at run time, so that a library loads where there is none and can say so. */

#include <dlfcn.h>

/* CUDA_KERNEL_NODE_PARAMS_v1. */
typedef struct {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **arguments, **extra;
} KernelNode;

/* The driver keeps every version of a function, and its plain name is the oldest: cuMemAlloc takes a 32-bit size. So
 * these are the exact symbols of CUDA 11.8. Handles and device addresses are pointers here. */
#define DRIVER_FUNCTIONS(X)                                                                                         \
    X(cuInit, unsigned)                                                                                             \
    X(cuGetErrorString, int, const char **)                                                                         \
    X(cuDeviceGetCount, int *)                                                                                      \
    X(cuDeviceGet, int *, int)                                                                                      \
    X(cuDeviceGetAttribute, int *, int, int)                                                                        \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                                       \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                                            \
    X(cuCtxPushCurrent_v2, void *)                                                                                  \
    X(cuCtxPopCurrent_v2, void **)                                                                                  \
    X(cuMemAlloc_v2, char **, size_t)                                                                               \
    X(cuMemFree_v2, char *)                                                                                         \
    X(cuMemsetD8Async, char *, unsigned char, size_t, void *)                                                       \
    X(cuMemcpyHtoDAsync_v2, char *, const char *, size_t, void *)                                                   \
    X(cuMemcpyDtoHAsync_v2, char *, const char *, size_t, void *)                                                   \
    X(cuMemcpyDtoDAsync_v2, char *, const char *, size_t, void *)                                                   \
    X(cuModuleLoadData, void **, const void *)                                                                      \
    X(cuModuleGetFunction, void **, void *, const char *)                                                           \
    X(cuModuleUnload, void *)                                                                                       \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, \
      void **)                                                                                                      \
    X(cuStreamCreate, void **, unsigned)                                                                            \
    X(cuStreamSynchronize, void *)                                                                                  \
    X(cuStreamDestroy_v2, void *)                                                                                   \
    X(cuGraphCreate, void **, unsigned)                                                                             \
    X(cuGraphAddKernelNode, void **, void *, void *const *, size_t, const KernelNode *)                             \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                                             \
    X(cuGraphDestroy, void *)                                                                                       \
    X(cuGraphLaunch, void *, void *)                                                                                \
    X(cuGraphExecDestroy, void *)

enum { CU_OUT_OF_MEMORY = 2, CU_UNSUPPORTED_PTX_VERSION = 222 };
enum { CU_CAPABILITY_MAJOR = 75, CU_CAPABILITY_MINOR = 76, CU_STREAM_NON_BLOCKING = 1 };

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct { DRIVER_FUNCTIONS(DECLARE) } driver;

static const char *meaning_of(int result) {
    const char *text = NULL;
    driver.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static graphc_status checked(int result, const char *name, graphc_error *error) {
    if (!result) return GRAPHC_OK;
    if (result == CU_UNSUPPORTED_PTX_VERSION)
        return fail(error, GRAPHC_NO_GPU, "NVIDIA's driver is too old for this library's PTX; update it.");
    return fail(error, result == CU_OUT_OF_MEMORY ? GRAPHC_NO_MEMORY : GRAPHC_GPU_FAILED,
                "%s failed with the code %d: %s.", name, result, meaning_of(result));
}

/* Where this fails to give something back, an earlier fault has ruined the GPU's context, and has been reported. So
 * the functions that release are called directly. */
#define CU(name, ...) checked(driver.name(__VA_ARGS__), #name, error)

static pid_t driver_process; /* The one that started the driver. */

/* It comes before any lock, which a thread of the parent may have held at the fork. */
static graphc_status check_process(graphc_error *error) {
    pid_t starter = 0, own = getpid();
    if (__atomic_compare_exchange_n(&driver_process, &starter, own, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
        starter == own)
        return GRAPHC_OK;
    return fail(error, GRAPHC_NO_GPU, "CUDA does not survive fork(); fork before creating a context, or call exec.");
}

/* One thread at a time may call it. The driver is never unloaded, as it has threads of its own. */
static graphc_status start_driver(graphc_error *error) {
    static bool is_found;
    if (!is_found) {
        void *library = dlopen("libcuda.so.1", RTLD_NOW);
        if (!library)
            return fail(error, GRAPHC_NO_GPU, "Cannot load NVIDIA's driver (%.300s); install it, or compile the model "
                        "for a CPU.", dlerror());
#define FIND(name, ...)                                \
    if (!(driver.name = dlsym(library, #name)))        \
        return fail(error, GRAPHC_NO_GPU, "NVIDIA's driver is too old, as it lacks %s; update it.", #name);
        DRIVER_FUNCTIONS(FIND)
        is_found = true;
    }
    int result = driver.cuInit(0);
    if (!result) return GRAPHC_OK;
    return fail(error, GRAPHC_NO_GPU, "NVIDIA's driver found no usable GPU (code %d: %s); check nvidia-smi.", result,
                meaning_of(result));
}
