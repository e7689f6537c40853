/* From a caller's tensors to a walk of the steps, as graphc_runtime does it for the JIT. */

/* Make the task's binding fit these inputs. */
static graphc_status bind_task(MODEL_context *context, int task, const graphc_tensor *inputs, int32_t count,
                               graphc_error *error) {
    Binding *binding = &context->bindings[task];
    size_t bytes = sizeof *context->sizes * (size_t)model->dimension_count;
    TRY(read_sizes(inputs, count, context->sizes, error));
    if (binding->program && !memcmp(binding->sizes, context->sizes, bytes)) return GRAPHC_OK;
    for (int32_t i = 0; i < model->dimension_count; i++)
        if (context->sizes[i] > context->largest[i])
            return fail(error, GRAPHC_TOO_LARGE, "%s is %" PRId64 ", but the context was created for at most %" PRId64
                        "; create one for larger sizes.", model->dimensions[i], context->sizes[i], context->largest[i]);
    const Program *program;
    TRY(choose_program(context->level, task, context->sizes, context->values, &program, error));
    for (int32_t i = 0; i < program->word_count; i++) binding->words[i] = context->values[program->words[i]].high;
    graphc_status status = fill_rows(&context->engine, binding, program, context->values, error);
    binding->program = status == GRAPHC_OK ? program : NULL;
    TRY(status);
    memcpy(binding->sizes, context->sizes, bytes);
    int64_t axes = task == RUNNING ? total_axes(model->outputs, model->output_count)
                                   : total_axes(model->labels, model->label_count);
    for (int64_t i = 0; i < axes; i++) binding->extents[i] = context->values[program->extents[i]].high;
    return GRAPHC_OK;
}

/* `others` are the outputs of a run, or the labels of a step. */
static graphc_status check_tensors(MODEL_context *context, int task, const graphc_tensor *inputs, int32_t input_count,
                                   const graphc_tensor *others, int32_t other_count, graphc_error *error) {
    const char *role = task == RUNNING ? "output" : "label";
    const graphc_port *ports = task == RUNNING ? model->outputs : model->labels;
    TRY(bind_task(context, task, inputs, input_count, error));
    TRY(check_count(role, others, other_count, ports, task == RUNNING ? model->output_count : model->label_count,
                    error));
    for (int32_t i = 0; i < input_count; i++)
        TRY(check_memory("input", &inputs[i], &model->inputs[i], context->gpu, error));
    const int64_t *shape = context->bindings[task].extents;
    for (int32_t i = 0; i < other_count; shape += ports[i++].ndim) {
        TRY(check_type(role, &others[i], &ports[i], shape, NULL, error));
        TRY(check_memory(role, &others[i], &ports[i], context->gpu, error));
        for (int32_t j = 0; task == RUNNING && j < input_count + i; j++)
            if (overlap(&others[i], j < input_count ? &inputs[j] : &others[j - input_count]))
                return fail(error, GRAPHC_BAD_ARGUMENT, "The output '%s' overlaps '%s'; give it memory of its own.",
                            ports[i].name, j < input_count ? model->inputs[j].name : ports[j - input_count].name);
    }
    return GRAPHC_OK;
}

static graphc_status run_from(MODEL_context *context, const Binding *binding, int64_t position, graphc_error *error) {
    TRY(walk(&context->engine, binding, context->bases, &position, error));
    const Step stop = binding->program->steps[position];
    if (stop.kind == END) return GRAPHC_OK;
    fail(error, GRAPHC_BAD_VALUE, "%s", tables->pieces[stop.target]);
    for (int32_t i = 0; i < stop.amount; i++) {
        const int64_t *pointer = binding->words + stop.first_word + 2 * i;
        int64_t number;
        TRY(copy_out(&context->engine, context->bases[pointer[0]] + pointer[1], host_span(&number, 8), error));
        say(error, "%" PRId64 "%s", number, tables->pieces[stop.target + i + 1]);
    }
    return GRAPHC_BAD_VALUE;
}

static graphc_status perform(MODEL_context *context, int task, const graphc_tensor *inputs, int32_t input_count,
                             const graphc_tensor *others, int32_t other_count, graphc_error *error) {
    TRY(check_tensors(context, task, inputs, input_count, others, other_count, error));
    const Binding *binding = &context->bindings[task];
    char **places = context->bases + FIRST_TENSOR_SLOT;
    for (int32_t i = 0; i < input_count + other_count; i++) {
        const graphc_tensor *tensor = i < input_count ? &inputs[i] : &others[i - input_count];
        places[i] = place_for(binding, context->bases, i, tensor);
        if (i < input_count || task == TRAINING) TRY(copy_in(&context->engine, places[i], span_of(tensor), error));
    }
    if (context->prepared_for != binding->program) {
        context->prepared_for = NULL;
        TRY(run_from(context, binding, 0, error));
        context->prepared_for = binding->program;
    }
    TRY(run_from(context, binding, binding->program->first_main_step, error));
    for (int32_t i = 0; task == RUNNING && i < other_count; i++)
        TRY(copy_out(&context->engine, places[input_count + i], span_of(&others[i]), error));
    return GRAPHC_OK;
}

graphc_status MODEL_output_shape(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
                                 int32_t output, int64_t *shape, graphc_error *error) {
    if (output < 0 || output >= model->output_count)
        return fail(error, GRAPHC_BAD_ARGUMENT, "There is no output %d; the model has %d.", output,
                    model->output_count);
    if (!shape && model->outputs[output].ndim)
        return fail(error, GRAPHC_BAD_ARGUMENT, "The place for the shape is NULL.");
    TRY(enter(context, error));
    graphc_status status = bind_task(context, RUNNING, inputs, input_count, error);
    const int64_t *extents = context->bindings[RUNNING].extents + total_axes(model->outputs, output);
    for (int32_t i = 0; status == GRAPHC_OK && i < model->outputs[output].ndim; i++) shape[i] = extents[i];
    return leave(context, status, error);
}

graphc_status MODEL_run(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
                        const graphc_tensor *outputs, int32_t output_count, graphc_error *error) {
    TRY(enter(context, error));
    return leave(context, perform(context, RUNNING, inputs, input_count, outputs, output_count, error), error);
}
