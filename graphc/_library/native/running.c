/* From a caller's tensors to a walk of the steps, as graphc_runtime does it for the JIT. */

static int64_t parts_for(int64_t work, int64_t threads) {
    if (threads == 1 || work < threads * WORK_PER_THREAD) return larger(1, smaller(threads, work / WORK_PER_THREAD));
    return threads * larger(1, smaller(MOST_PARTS_PER_THREAD, work / (threads * WORK_PER_PART)));
}

static void fill_rows(Binding *binding, const Range *values, int32_t threads) {
    const Program *program = binding->program;
    for (int32_t i = 0; i < program->word_count; i++) binding->words[i] = values[program->words[i]].high;
    for (int32_t i = 0; i < program->step_count; i++) {
        const Step step = program->steps[i];
        int64_t *row = binding->rows + STEP_WORDS * i;
        row[0] = step.kind == LAUNCH ? (intptr_t)tables->kernels[step.target] : step.kind == JUMP ? ROW_JUMP : ROW_STOP;
        row[1] = (intptr_t)(binding->words + step.first_word);
        row[2] = step.kind == LAUNCH ? parts_for(values[step.amount].high, threads) : step.target;
    }
}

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
    binding->program = program;
    memcpy(binding->sizes, context->sizes, bytes);
    fill_rows(binding, context->values, context->threads);
    int64_t axes = task == RUNNING ? total_axes(model->outputs, model->output_count)
                                   : total_axes(model->labels, model->label_count);
    for (int64_t i = 0; i < axes; i++) binding->extents[i] = context->values[program->extents[i]].high;
    return GRAPHC_OK;
}

/* `others` are the outputs of a run, or the labels of a step. */
static graphc_status bind_tensors(MODEL_context *context, int task, const graphc_tensor *inputs, int32_t input_count,
                                  const graphc_tensor *others, int32_t other_count, graphc_error *error) {
    const char *role = task == RUNNING ? "output" : "label";
    const graphc_port *ports = task == RUNNING ? model->outputs : model->labels;
    TRY(bind_task(context, task, inputs, input_count, error));
    TRY(check_count(role, others, other_count, ports, task == RUNNING ? model->output_count : model->label_count,
                    error));
    char **base = context->bases + FIRST_TENSOR_SLOT;
    for (int32_t i = 0; i < input_count; i++) {
        TRY(check_memory("input", &inputs[i], &model->inputs[i], error));
        *base++ = start_of(&inputs[i]);
    }
    const int64_t *shape = context->bindings[task].extents;
    for (int32_t i = 0; i < other_count; shape += ports[i++].ndim) {
        TRY(check_type(role, &others[i], &ports[i], shape, NULL, error));
        TRY(check_memory(role, &others[i], &ports[i], error));
        *base++ = start_of(&others[i]);
        for (int32_t j = 0; task == RUNNING && j < input_count + i; j++)
            if (overlap(&others[i], j < input_count ? &inputs[j] : &others[j - input_count]))
                return fail(error, GRAPHC_BAD_ARGUMENT, "The output '%s' overlaps '%s'; give it memory of its own.",
                            ports[i].name, j < input_count ? model->inputs[j].name : ports[j - input_count].name);
    }
    return GRAPHC_OK;
}

static graphc_status walk(MODEL_context *context, const Binding *binding, int64_t first, graphc_error *error) {
    const Step stop =
        binding->program->steps[MODEL__graphc_run(context->pool.start, binding->rows, first, context->bases)];
    if (stop.kind == END) return GRAPHC_OK;
    fail(error, GRAPHC_BAD_VALUE, "%s", tables->pieces[stop.target]);
    for (int32_t i = 0; i < stop.amount; i++) {
        const int64_t *pointer = binding->words + stop.first_word + 2 * i;
        say(error, "%" PRId64 "%s", *(int64_t *)(context->bases[pointer[0]] + pointer[1]),
            tables->pieces[stop.target + i + 1]);
    }
    return GRAPHC_BAD_VALUE;
}

static graphc_status perform(MODEL_context *context, int task, graphc_error *error) {
    const Binding *binding = &context->bindings[task];
    if (context->prepared_for != binding->program) {
        context->prepared_for = NULL;
        TRY(walk(context, binding, 0, error));
        context->prepared_for = binding->program;
    }
    return walk(context, binding, binding->program->first_main_step, error);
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
    return leave(context, status);
}

graphc_status MODEL_run(MODEL_context *context, const graphc_tensor *inputs, int32_t input_count,
                        const graphc_tensor *outputs, int32_t output_count, graphc_error *error) {
    TRY(enter(context, error));
    graphc_status status = bind_tensors(context, RUNNING, inputs, input_count, outputs, output_count, error);
    return leave(context, status == GRAPHC_OK ? perform(context, RUNNING, error) : status);
}
