/* Kernels check nothing, so each tensor is checked here. `role` is "input", "output" or the like. */

static graphc_status check_count(const char *role, const graphc_tensor *tensors, int32_t count,
                                 const graphc_port *ports, int32_t wanted, graphc_error *error) {
    if (count == wanted && (tensors || !count)) return GRAPHC_OK;
    fail(error, GRAPHC_BAD_ARGUMENT, "Got %d %ss, but the model has %d%s", tensors ? count : 0, role, wanted,
         wanted ? ": " : "");
    say_names(error, ports, wanted);
    say(error, ".");
    return GRAPHC_BAD_ARGUMENT;
}

/* An axis that `dimensions` names may have any size from 1. */
static graphc_status check_type(const char *role, const graphc_tensor *tensor, const graphc_port *port,
                                const int64_t *shape, const int32_t *dimensions, graphc_error *error) {
    if (tensor->ndim < 0 || (tensor->ndim && !tensor->shape))
        return fail(error, GRAPHC_BAD_ARGUMENT, "The %s '%s' has no shape.", role, port->name);
    if (memcmp(&tensor->dtype, &port->dtype, sizeof port->dtype)) {
        fail(error, GRAPHC_BAD_DTYPE, "The %s '%s' is ", role, port->name);
        say_dtype(error, tensor->dtype), say(error, ", but must be "), say_dtype(error, port->dtype), say(error, ".");
        return GRAPHC_BAD_DTYPE;
    }
    bool fits = tensor->ndim == port->ndim, is_free = false;
    for (int32_t i = 0; fits && i < port->ndim; i++) {
        is_free = dimensions && dimensions[i] >= 0;
        fits = is_free ? tensor->shape[i] >= 1 : tensor->shape[i] == shape[i];
    }
    if (fits) return GRAPHC_OK;
    fail(error, GRAPHC_BAD_SHAPE, "The %s '%s' has the shape ", role, port->name);
    say_shape(error, (int32_t)smaller(tensor->ndim, 32), tensor->shape, NULL);
    say(error, ", but must have "), say_shape(error, port->ndim, shape, dimensions);
    say(error, is_free ? ", with sizes from 1." : ".");
    return GRAPHC_BAD_SHAPE;
}

static int64_t bytes_of(const graphc_tensor *tensor) {
    int64_t bytes = tensor->dtype.bits / 8;
    for (int32_t i = 0; i < tensor->ndim; i++) bytes = apply(MULTIPLY, bytes, tensor->shape[i]);
    return bytes;
}

static char *start_of(const graphc_tensor *tensor) { return (char *)((uintptr_t)tensor->data + tensor->byte_offset); }

/* Some of the caller's memory. */
typedef struct {
    char *start;
    size_t bytes;
    bool is_on_gpu;
} Span;

static Span host_span(const void *start, size_t bytes) { return (Span){(char *)start, bytes, false}; }

static Span span_of(const graphc_tensor *tensor) {
    return (Span){start_of(tensor), (size_t)bytes_of(tensor), tensor->device_type == GRAPHC_CUDA};
}

enum { NO_GPU = -1 };

static const char *fault_of_device(const graphc_tensor *tensor, int32_t gpu) {
    enum { PINNED_BY_CUDA = 3, PINNED_BY_ROCM = 11 };
    int32_t type = tensor->device_type;
    if (type == GRAPHC_CPU || type == PINNED_BY_CUDA || type == PINNED_BY_ROCM) return NULL;
    if (gpu == NO_GPU) return "is not on the CPU; its device_type must be GRAPHC_CPU";
    if (type != GRAPHC_CUDA) return "has an unknown device_type; it must be GRAPHC_CPU or GRAPHC_CUDA";
    return tensor->device_id == gpu ? NULL : "is on another GPU than the context; copy it, or correct its device_id";
}

/* For a tensor whose type is right. */
static graphc_status check_memory(const char *role, const graphc_tensor *tensor, const graphc_port *port, int32_t gpu,
                                  graphc_error *error) {
    if (!bytes_of(tensor)) return GRAPHC_OK;
    const char *fault = fault_of_device(tensor, gpu);
    int64_t stride = 1;
    for (int32_t i = tensor->ndim - 1; tensor->strides && i >= 0; stride = apply(MULTIPLY, stride, tensor->shape[i--]))
        if (tensor->shape[i] != 1 && tensor->strides[i] != stride)
            fault = "is not dense and in row-major order; copy it";
    if ((uintptr_t)start_of(tensor) % (tensor->dtype.bits / 8)) fault = "is not aligned to the size of its elements";
    if (!tensor->data) fault = "has no data";
    return fault ? fail(error, GRAPHC_BAD_ARGUMENT, "The %s '%s' %s.", role, port->name, fault) : GRAPHC_OK;
}

static bool overlap(const graphc_tensor *a, const graphc_tensor *b) {
    uintptr_t first = (uintptr_t)start_of(a), second = (uintptr_t)start_of(b);
    uint64_t size = (uint64_t)bytes_of(a), other_size = (uint64_t)bytes_of(b);
    return size && other_size && (first <= second ? second - first < size : first - second < other_size);
}

/* Check the inputs' types, and read the size of each dimension off them. */
static graphc_status read_sizes(const graphc_tensor *inputs, int32_t count, int64_t *sizes, graphc_error *error) {
    TRY(check_count("input", inputs, count, model->inputs, model->input_count, error));
    memset(sizes, 0, sizeof *sizes * (size_t)model->dimension_count);
    for (int32_t i = 0; i < count; i++) {
        const graphc_port *port = &model->inputs[i];
        TRY(check_type("input", &inputs[i], port, port->shape, port->dimensions, error));
        for (int32_t axis = 0; axis < port->ndim; axis++) {
            int32_t dimension = port->dimensions[axis];
            if (dimension < 0) continue;
            if (sizes[dimension] && sizes[dimension] != inputs[i].shape[axis])
                return fail(error, GRAPHC_BAD_SHAPE,
                            "%s is %" PRId64 " on axis %d of the input '%s', but %" PRId64
                            " before; it must have one size.",
                            model->dimensions[dimension], inputs[i].shape[axis], axis, port->name, sizes[dimension]);
            sizes[dimension] = inputs[i].shape[axis];
        }
    }
    return GRAPHC_OK;
}
