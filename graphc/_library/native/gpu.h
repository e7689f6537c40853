/* This library runs on an NVIDIA GPU. A tensor is in the host's memory, or has the device_type GRAPHC_CUDA, the
 * context's GPU as its device_id, and a device pointer as its data. Every call has finished when it returns. */

/* MODEL_create for the GPU of that number, as CUDA counts them. MODEL_create takes GPU 0. */
graphc_status MODEL_create_on(int32_t gpu, const graphc_options *options, MODEL_context **context, graphc_error *error);

/* Name the CUstream or cudaStream_t on which the caller works with its tensors on the GPU. Later calls wait for that
 * work before they touch such a tensor. At first it is NULL, the default stream. */
graphc_status MODEL_set_stream(MODEL_context *context, void *stream, graphc_error *error);
