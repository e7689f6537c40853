/* A context's life: its memory, its threads, and what becomes of those at a fork and when the library is unloaded. */

struct MODEL_context {
    Engine engine;
    int32_t gpu;
    const Level *level;
    bool is_busy;
    const Program *prepared_for; /* NULL once a variable has changed. */
    int64_t *largest, *sizes;
    Range *values;
    Binding bindings[TASK_COUNT];
    char **bases;
    Memory records;
    MODEL_context *next;
};

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static MODEL_context *contexts;

static void lock_contexts(void) { pthread_mutex_lock(&contexts_lock); }
static void unlock_contexts(void) { pthread_mutex_unlock(&contexts_lock); }

static void after_fork(void) {
    for (MODEL_context *context = contexts; context; context = context->next)
        context->is_busy = false, forget_threads(&context->engine);
    unlock_contexts();
}

__attribute__((constructor)) static void on_load(void) {
    pthread_atfork(lock_contexts, unlock_contexts, after_fork);
}

/* This also runs at exit, when other threads may still be using their contexts, so it frees nothing. */
__attribute__((destructor)) static void on_unload(void) {
    lock_contexts();
    for (MODEL_context *context = contexts; context; context = context->next) stop_threads(&context->engine);
    unlock_contexts();
}

static graphc_status enter(MODEL_context *context, graphc_error *error) {
    if (!context) return fail(error, GRAPHC_BAD_ARGUMENT, "The context is NULL; create one first.");
    if (__atomic_test_and_set(&context->is_busy, __ATOMIC_ACQUIRE))
        return fail(error, GRAPHC_BUSY, "Another thread is using this context; give each thread its own.");
    graphc_status status = begin_call(&context->engine, error);
    if (status != GRAPHC_OK) __atomic_clear(&context->is_busy, __ATOMIC_RELEASE);
    return status;
}

static graphc_status leave(MODEL_context *context, graphc_status status, graphc_error *error) {
    status = end_call(&context->engine, status, error);
    __atomic_clear(&context->is_busy, __ATOMIC_RELEASE);
    return status;
}

static int64_t total_axes(const graphc_port *ports, int32_t count) {
    int64_t axes = 0;
    for (int32_t i = 0; i < count; i++) axes += ports[i].ndim;
    return axes;
}

/* All the small arrays are cut from one block. */
static bool allocate_records(MODEL_context *context) {
    int64_t formulas = 0, steps = 0, words = 0, dimensions = model->dimension_count;
    for (int task = 0; task < TASK_COUNT; task++) {
        for (int32_t i = 0; i < context->level->program_counts[task]; i++) {
            const Program *program = &context->level->programs[task][i];
            formulas = larger(formulas, program->formula_count);
            steps = larger(steps, program->step_count), words = larger(words, program->word_count);
        }
    }
    int64_t slots = FIRST_TENSOR_SLOT + model->input_count + model->output_count + model->label_count;
    int64_t axes = total_axes(model->outputs, model->output_count) + total_axes(model->labels, model->label_count);
    int64_t rows = steps * (int64_t)sizeof(Row) / 8, binding = dimensions + words + axes + rows;
    if (!allocate(&context->records, 8 * (2 * dimensions + 2 * formulas + slots + TASK_COUNT * binding))) return false;
    context->largest = (int64_t *)context->records.start;
    context->sizes = context->largest + dimensions;
    context->values = (Range *)(context->sizes + dimensions);
    context->bases = (char **)(context->values + formulas);
    for (int task = 0; task < TASK_COUNT; task++) {
        int64_t *sizes = (int64_t *)(context->bases + slots) + task * binding, *extents = sizes + dimensions + words;
        context->bindings[task] = (Binding){NULL, sizes, sizes + dimensions, extents, (Row *)(extents + axes)};
    }
    return true;
}

static graphc_status read_largest(const graphc_options *options, int64_t *largest, graphc_error *error) {
    for (int32_t i = 0; options->largest && i < options->largest_count; i++) {
        const graphc_size given = options->largest[i];
        int32_t found = model->dimension_count - 1;
        while (found >= 0 && !(given.dimension && !strcmp(given.dimension, model->dimensions[found]))) found--;
        if (found < 0) {
            fail(error, GRAPHC_BAD_ARGUMENT, "The model has no dimension '%s'; it has %s",
                 given.dimension ? given.dimension : "", model->dimension_count ? "" : "none");
            for (int32_t j = 0; j < model->dimension_count; j++)
                say(error, "%s%s", j ? ", " : "", model->dimensions[j]);
            say(error, ".");
            return GRAPHC_BAD_ARGUMENT;
        }
        if (given.size < 1 || given.size > INT32_MAX)
            return fail(error, GRAPHC_BAD_ARGUMENT, "The largest %s is %" PRId64 "; give a size from 1 to %d.",
                        given.dimension, given.size, INT32_MAX);
        largest[found] = given.size;
    }
    for (int32_t i = 0; i < model->dimension_count; i++)
        if (!largest[i])
            return fail(error, GRAPHC_BAD_ARGUMENT, "The size of %s is free; give its largest in options.largest.",
                        model->dimensions[i]);
    return GRAPHC_OK;
}

static graphc_status allocate_memory(MODEL_context *context, const char *weights, int64_t seed, graphc_error *error) {
    int64_t arena = 0, prepared = 0;
    for (int task = 0; task < TASK_COUNT; task++) {
        for (int32_t i = 0; i < context->level->program_counts[task]; i++) {
            const Program *program = &context->level->programs[task][i];
            evaluate(program, context->largest, true, context->values);
            if (failed_guard(program, context->values)) continue;
            arena = larger(arena, context->values[program->arena_bytes].high);
            prepared = larger(prepared, context->values[program->prepared_bytes].high);
        }
    }
    Engine *engine = &context->engine;
    TRY(allocate_slots(engine, arena, prepared, weights, context->bases, error));
    char *state = context->bases[STATE_SLOT];
    TRY(copy_in(engine, state, host_span(weights + tables->initial_offset, (size_t)tables->initial_bytes), error));
    return copy_in(engine, state + KEY_OFFSET, host_span(&seed, sizeof seed), error);
}

static graphc_status set_up(MODEL_context *context, const graphc_options *options, graphc_error *error) {
    if (options->api_version < 1 || options->api_version > GRAPHC_API_VERSION)
        return fail(error, GRAPHC_BAD_ARGUMENT, "options.api_version is %d, and this library has version %d; "
                    "start from its header's GRAPHC_DEFAULT_OPTIONS.", options->api_version, GRAPHC_API_VERSION);
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return fail(error, GRAPHC_BAD_ARGUMENT, "options.threads is %d; give 1 to %d, or 0 for all cores.",
                    options->threads, MOST_THREADS);
    TRY(open_engine(&context->engine, options, context->gpu, &context->level, error));
    if (!allocate_records(context)) return fail(error, GRAPHC_NO_MEMORY, "Cannot allocate a context.");
    TRY(read_largest(options, context->largest, error));

    const char *weights;
    lock_contexts();
    graphc_status status = open_weights(options->weights, &weights, error);
    if (status == GRAPHC_OK) context->next = contexts, contexts = context;
    unlock_contexts();
    TRY(status);
    TRY(enter(context, error));
    return leave(context, allocate_memory(context, weights, options->seed, error), error);
}

static graphc_status create(int32_t gpu, const graphc_options *options, MODEL_context **context, graphc_error *error) {
    static const graphc_options defaults = GRAPHC_DEFAULT_OPTIONS;
    if (!context) return fail(error, GRAPHC_BAD_ARGUMENT, "The place for the context is NULL.");
    if (!(*context = calloc(1, sizeof **context))) return fail(error, GRAPHC_NO_MEMORY, "Cannot allocate a context.");
    (*context)->gpu = gpu;
    graphc_status status = set_up(*context, options ? options : &defaults, error);
    if (status != GRAPHC_OK) MODEL_destroy(*context), *context = NULL;
    return status;
}

const graphc_model *MODEL_describe(void) { return model; }

const char *MODEL_target(const MODEL_context *context) { return context ? context->level->name : ""; }

graphc_status MODEL_create(const graphc_options *options, MODEL_context **context, graphc_error *error) {
    return create(DEFAULT_GPU, options, context, error);
}

void MODEL_destroy(MODEL_context *context) {
    if (!context) return;
    lock_contexts();
    MODEL_context **link = &contexts;
    while (*link && *link != context) link = &(*link)->next;
    if (*link) *link = context->next;
    if (!contexts) unmap_weights();
    unlock_contexts();
    close_engine(&context->engine, context->bindings);
    release(&context->records);
    free(context);
}
