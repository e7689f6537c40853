#include <stdint.h>

/* The types that all graphc libraries share. Later versions only add codes, and fields at the end of graphc_options and
 * graphc_model. */
#ifndef GRAPHC_TYPES_1
#define GRAPHC_TYPES_1

#define GRAPHC_API_VERSION 1

typedef enum graphc_status {
    GRAPHC_OK = 0,
    GRAPHC_BAD_ARGUMENT = 1,    /* A null pointer, a wrong count, an unknown name, or tensors that overlap. */
    GRAPHC_BAD_DTYPE = 2,
    GRAPHC_BAD_SHAPE = 3,       /* Also a size that the library cannot serve. */
    GRAPHC_TOO_LARGE = 4,       /* A size above the largest that the context was created for. */
    GRAPHC_BAD_VALUE = 5,       /* The model refused its data, such as an index out of range. */
    GRAPHC_NO_MEMORY = 6,
    GRAPHC_UNSUPPORTED_CPU = 7,
    GRAPHC_BAD_WEIGHTS = 8,     /* The file of weights is missing, damaged, or another library's. */
    GRAPHC_BUSY = 9,            /* Another thread is using the context. */
    GRAPHC_NO_GPU = 10,         /* No driver, no such GPU, or one of them is too old. */
    GRAPHC_GPU_FAILED = 11      /* The driver refused a call, or a kernel failed. */
} graphc_status;

/* A call that fails fills this in, unless it is given NULL. The message is UTF-8. */
typedef struct graphc_error {
    int32_t status;
    char message[508];
} graphc_error;

/* DLPack's codes. float32 is {GRAPHC_FLOAT, 32, 1}, and bool is {GRAPHC_BOOL, 8, 1}. */
enum { GRAPHC_INT = 0, GRAPHC_UINT = 1, GRAPHC_FLOAT = 2, GRAPHC_BOOL = 6 };
enum { GRAPHC_CPU = 1, GRAPHC_CUDA = 2 };

typedef struct graphc_dtype {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} graphc_dtype;

/* It has the layout of DLPack's DLTensor. The elements are dense, in row-major order, and aligned to their size. */
typedef struct graphc_tensor {
    void *data;
    int32_t device_type; /* GRAPHC_CPU, or for a library that runs on a GPU also GRAPHC_CUDA. */
    int32_t device_id;
    int32_t ndim;
    graphc_dtype dtype;
    const int64_t *shape;
    const int64_t *strides; /* NULL, or those of row-major order, in elements. */
    uint64_t byte_offset;
} graphc_tensor;

/* What an input, a label, an output or a variable looks like. */
typedef struct graphc_port {
    const char *name;
    graphc_dtype dtype;
    int32_t ndim;
    const int64_t *shape;      /* -1 where the size is free, or follows from those that are. */
    const int32_t *dimensions; /* For each axis, its position in graphc_model.dimensions, or -1. */
} graphc_port;

typedef struct graphc_model {
    int32_t api_version;
    int32_t dimension_count, input_count, output_count, label_count, variable_count;
    const char *const *dimensions; /* The names of the sizes that are free. */
    const graphc_port *inputs, *outputs;
    const graphc_port *labels, *variables; /* Only a library for training has any. */
    const char *description;               /* JSON: the targets, the model's metadata, and more. */
} graphc_model;

typedef struct graphc_size {
    const char *dimension;
    int64_t size;
} graphc_size;

/* Start from GRAPHC_DEFAULT_OPTIONS. */
typedef struct graphc_options {
    int32_t api_version;
    int32_t threads;            /* With the caller's. 0 is GRAPHC_NUM_THREADS, OMP_NUM_THREADS or the usable cores. */
    const graphc_size *largest; /* One for each of graphc_model.dimensions, in any order. */
    int32_t largest_count;
    int64_t seed;               /* For dropout and other random operators. */
    const char *weights;        /* The file of weights, if they are not inside. NULL looks beside the library. */
    const char *target;         /* One of the library's levels. NULL is the best that this CPU or GPU runs. */
} graphc_options;

#define GRAPHC_DEFAULT_OPTIONS {GRAPHC_API_VERSION, 0, 0, 0, 0, 0, 0}

/* A tensor for `port` on the memory at `data`. `shape` may be NULL if the port's is fixed. */
static inline graphc_tensor graphc_tensor_for(const graphc_port *port, void *data, const int64_t *shape) {
    graphc_tensor tensor = {data, GRAPHC_CPU, 0, port->ndim, port->dtype, shape ? shape : port->shape, 0, 0};
    return tensor;
}

#endif
