/* MXNet's predict calls, for programs that lack its c_predict_api.h. They return 0, or -1 and leave a message for
 * MXGetLastError. A predictor is made only from the graph and the parameters that were compiled. */
#ifndef MXNET_C_PREDICT_API_H_
#define MXNET_C_PREDICT_API_H_

typedef uint32_t mx_uint;
typedef float mx_float;
typedef void *PredictorHandle, *NDListHandle, *NDArrayHandle;
typedef void (*PredMonitorCallback)(const char *name, NDArrayHandle array, void *handle);

const char *MXGetLastError(void);

/* The shape of the input keys[i] is sizes[starts[i]] up to sizes[starts[i + 1]]. dev_type is 1 for a library that
 * runs on the CPU, and 2 for one that runs on the GPU dev_id. */
int MXPredCreate(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
    uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes, PredictorHandle *out);
int MXPredCreateEx(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
    uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
    uint32_t dtype_count, const char **dtype_keys, const int *dtypes, PredictorHandle *out);
int MXPredCreatePartialOut(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
    uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
    uint32_t output_count, const char **output_keys, PredictorHandle *out);
int MXPredCreateMultiThread(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
    uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
    int predictor_count, PredictorHandle *out);
int MXPredReshape(uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
    PredictorHandle handle, PredictorHandle *out);
int MXPredFree(PredictorHandle handle);

/* `size` counts elements. */
int MXPredSetInput(PredictorHandle handle, const char *key, const float *data, uint32_t size);
int MXPredForward(PredictorHandle handle);
int MXPredPartialForward(PredictorHandle handle, int step, int *steps_left); /* Step 0 does it all. */
int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t **shape, uint32_t *ndim);
int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int *dtype);
int MXPredGetOutput(PredictorHandle handle, uint32_t index, float *data, uint32_t size);

/* It always fails, since fused layers have no outputs to show. */
int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void *data, bool monitor_all);

/* The float32 arrays of a .params or .nd file, such as a mean image. */
int MXNDListCreate(const char *file, int file_size, NDListHandle *out, uint32_t *length);
int MXNDListGet(NDListHandle handle, uint32_t index, const char **key, const float **data, const uint32_t **shape,
    uint32_t *ndim);
int MXNDListFree(NDListHandle handle);

#endif
