/* The calls of training.h. */

graphc_status MODEL_step(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
                         const graphc_tensor *labels, int32_t label_count, double *loss, graphc_error *error) {
    TRY(enter(context, error));
    graphc_status status = perform(context, TRAINING, inputs, input_count, labels, label_count, error);
    if (status == GRAPHC_OK && loss)
        status = copy_out(&context->engine, context->bases[STATE_SLOT] + LOSS_OFFSET, host_span(loss, 8), error);
    return leave(context, status, error);
}

static graphc_status copy_variable(MODEL_context *context, const char *name, const graphc_tensor *tensor, bool is_write,
                                   graphc_error *error) {
    if (!name || !tensor) return fail(error, GRAPHC_BAD_ARGUMENT, "The variable's name or its tensor is NULL.");
    int32_t found = 0;
    while (found < model->variable_count && strcmp(name, model->variables[found].name)) found++;
    if (found == model->variable_count) {
        fail(error, GRAPHC_BAD_ARGUMENT, "The model has no variable '%.200s'; it has ", name);
        say_names(error, model->variables, model->variable_count), say(error, ".");
        return GRAPHC_BAD_ARGUMENT;
    }
    const graphc_port *port = &model->variables[found];
    TRY(check_type("variable", tensor, port, port->shape, NULL, error));
    TRY(enter(context, error));
    char *own = context->bases[STATE_SLOT] + tables->variable_offsets[found];
    graphc_status status = check_memory("variable", tensor, port, context->gpu, error);
    if (status == GRAPHC_OK && is_write)
        context->prepared_for = NULL, status = copy_in(&context->engine, own, span_of(tensor), error);
    else if (status == GRAPHC_OK) status = copy_out(&context->engine, own, span_of(tensor), error);
    return leave(context, status, error);
}

graphc_status MODEL_read(MODEL_context *context, const char *name, const graphc_tensor *tensor, graphc_error *error) {
    return copy_variable(context, name, tensor, false, error);
}

graphc_status MODEL_write(MODEL_context *context, const char *name, const graphc_tensor *tensor, graphc_error *error) {
    return copy_variable(context, name, tensor, true, error);
}

graphc_status MODEL_set_learning_rate(MODEL_context *context, double rate, graphc_error *error) {
    if (!(rate >= 0 && __builtin_isfinite(rate)))
        return fail(error, GRAPHC_BAD_ARGUMENT, "The learning rate is %g; give a finite number from 0.", rate);
    const graphc_tensor tensor = {&rate, GRAPHC_CPU, 0, 0, {GRAPHC_FLOAT, 64, 1}, NULL, NULL, 0};
    return copy_variable(context, "optimizer:learning_rate", &tensor, true, error);
}
