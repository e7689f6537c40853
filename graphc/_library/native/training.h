/* Training. Each context has its own copy of the variables, which its runs use too. They are the model's parameters,
 * and under names that start with "optimizer:" the optimizer's settings, states and count of steps. Reading them all,
 * and writing them to another context, resumes the training there. */

/* One step on one batch: the loss, its gradients and the update. `loss` gets the loss before the update, or is NULL. */
graphc_status MODEL_step(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
    const graphc_tensor *labels, int32_t label_count, double *loss, graphc_error *error);

/* Copy the variable `name` to `tensor`, or from it. */
graphc_status MODEL_read(MODEL_context *context, const char *name, const graphc_tensor *tensor, graphc_error *error);
graphc_status MODEL_write(MODEL_context *context, const char *name, const graphc_tensor *tensor, graphc_error *error);

/* The same as writing "optimizer:learning_rate". */
graphc_status MODEL_set_learning_rate(MODEL_context *context, double rate, graphc_error *error);
