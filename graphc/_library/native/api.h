/* Threads and memory for one caller at a time. Give each thread a context of its own; all share the weights. */
typedef struct MODEL_context MODEL_context;

/* The inputs and outputs. The result lasts as long as the library. */
const graphc_model *MODEL_describe(void);

/* Allocate all that later calls need, and start the threads. `options` may be NULL if no size is free.
 * After a failure, *context is NULL. */
graphc_status MODEL_create(const graphc_options *options, MODEL_context **context, graphc_error *error);

/* Stop the context's threads and free it. NULL is allowed. */
void MODEL_destroy(MODEL_context *context);

/* The name of the CPU's or the GPU's level whose code the context runs. */
const char *MODEL_target(const MODEL_context *context);

/* Write to `shape` the sizes of the output number `output` for inputs of these shapes. Their data is not read. */
graphc_status MODEL_output_shape(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
    int32_t output, int64_t *shape, graphc_error *error);

/* Compute the outputs, into the caller's memory. Tensors go in the order of graphc_model's lists. */
graphc_status MODEL_run(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
    const graphc_tensor *outputs, int32_t output_count, graphc_error *error);
