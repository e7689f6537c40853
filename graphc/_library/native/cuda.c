/* engine.h on a GPU. The host walks the steps. Launches between two other steps are a segment, which becomes a CUDA
 * graph when it runs for the second time at the same sizes. The caller's tensors are copied to and from the arena, so
 * that no address in a graph ever changes. */

#include "driver.c"
#include "gpus.c"

enum { DEFAULT_GPU = 0 };

struct Engine {
    Gpu *gpu;
    const Level *level;
    void *stream, *callers_stream;
    char *arena, *prepared, *state;
};

struct Row {
    unsigned blocks;
    bool has_run; /* These two are for the first step of a segment. */
    void *graph;
};

static graphc_status open_engine(Engine *engine, const graphc_options *options, int32_t gpu, const Level **level,
                                 graphc_error *error) {
    const Level *least;
    int major, minor;
    TRY(find_levels(options->target, level, &least, error));
    TRY(check_process(error));
    TRY(LOCKED(join_gpu(gpu, &engine->gpu, error)));
    TRY(CU(cuDeviceGetAttribute, &major, CU_CAPABILITY_MAJOR, engine->gpu->device));
    TRY(CU(cuDeviceGetAttribute, &minor, CU_CAPABILITY_MINOR, engine->gpu->device));
    for (; *level <= least; ++*level)
        if ((*level)->capability <= 10 * major + minor) return engine->level = *level, GRAPHC_OK;
    return fail(error, GRAPHC_NO_GPU, "GPU %d has the compute capability %d.%d, and the code for %s needs %d.%d; "
                "--target cuda serves all cards from 7.5.", gpu, major, minor, least->name, least->capability / 10,
                least->capability % 10);
}

/* The context is pushed and popped, so the thread's own stays as it was. */
static graphc_status begin_call(Engine *engine, graphc_error *error) {
    TRY(check_process(error));
    return CU(cuCtxPushCurrent_v2, engine->gpu->context);
}

/* It waits even after a failure, since copies may still be using the caller's memory. The first failure is reported. */
static graphc_status end_call(Engine *engine, graphc_status status, graphc_error *error) {
    int waited = engine->stream ? driver.cuStreamSynchronize(engine->stream) : 0;
    int popped = driver.cuCtxPopCurrent_v2(&(void *){NULL});
    TRY(status);
    TRY(checked(waited, "cuStreamSynchronize", error));
    return checked(popped, "cuCtxPopCurrent_v2", error);
}

static graphc_status allocate_slots(Engine *engine, int64_t arena_bytes, int64_t prepared_bytes, const char *weights,
                                    char **bases, graphc_error *error) {
    Gpu *gpu = engine->gpu;
    const char *variables = "variables; free some, or use another GPU";
    TRY(CU(cuStreamCreate, &engine->stream, CU_STREAM_NON_BLOCKING));
    TRY(LOCKED(load_kernels(gpu, engine->level->programs[RUNNING], error)));
    TRY(LOCKED(upload_weights(gpu, weights, engine->stream, error)));
    TRY(allocate_on(gpu, tables->state_bytes, variables, &engine->state, error));
    TRY(allocate_on(gpu, prepared_bytes, variables, &engine->prepared, error));
    TRY(allocate_on(gpu, arena_bytes, "a context; ask for smaller sizes", &engine->arena, error));
    bases[ARENA_SLOT] = engine->arena, bases[PREPARED_SLOT] = engine->prepared, bases[STATE_SLOT] = engine->state;
    bases[WEIGHTS_SLOT] = gpu->weights;
    return CU(cuMemsetD8Async, engine->state, 0, (size_t)tables->state_bytes, engine->stream);
}

static void drop_graphs(Binding *binding) {
    for (int32_t i = 0; binding->program && i < binding->program->step_count; i++) {
        if (binding->rows[i].graph) driver.cuGraphExecDestroy(binding->rows[i].graph);
        binding->rows[i] = (Row){0};
    }
}

static void close_engine(Engine *engine, Binding *bindings) {
    if (!engine->gpu || check_process(NULL) != GRAPHC_OK) return;
    if (!driver.cuCtxPushCurrent_v2(engine->gpu->context)) {
        if (engine->stream) driver.cuStreamSynchronize(engine->stream); /* A call's own wait may have failed. */
        for (int task = 0; task < TASK_COUNT; task++) drop_graphs(&bindings[task]);
        char *blocks[] = {engine->arena, engine->prepared, engine->state};
        for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
            if (blocks[i]) driver.cuMemFree_v2(blocks[i]);
        if (engine->stream) driver.cuStreamDestroy_v2(engine->stream);
        driver.cuCtxPopCurrent_v2(&(void *){NULL});
    }
    LOCKED(leave_gpu(engine->gpu));
}

static void forget_threads(Engine *engine) { (void)engine; }
static void stop_threads(Engine *engine) { (void)engine; }

static graphc_status fill_rows(Engine *engine, Binding *binding, const Program *program, const Range *values,
                               graphc_error *error) {
    drop_graphs(binding);
    for (int32_t i = 0; i < program->step_count; i++) {
        const Step step = program->steps[i]; /* The driver refuses a grid that is cut to the most. */
        if (step.kind == LAUNCH) binding->rows[i].blocks = larger(0, smaller(values[step.amount].high, UINT32_MAX));
    }
    return LOCKED(load_kernels(engine->gpu, program, error));
}

static char *place_for(const Binding *binding, char **bases, int32_t position, const graphc_tensor *tensor) {
    (void)tensor;
    return bases[ARENA_SLOT] + binding->words[position];
}

static graphc_status copy_in(Engine *engine, char *own, Span given, graphc_error *error) {
    if (!given.bytes) return GRAPHC_OK;
    if (!given.is_on_gpu) return CU(cuMemcpyHtoDAsync_v2, own, given.start, given.bytes, engine->stream);
    TRY(CU(cuStreamSynchronize, engine->callers_stream));
    return CU(cuMemcpyDtoDAsync_v2, own, given.start, given.bytes, engine->stream);
}

static graphc_status copy_out(Engine *engine, const char *own, Span given, graphc_error *error) {
    if (!given.bytes) return GRAPHC_OK;
    if (given.is_on_gpu) return copy_in(engine, given.start, (Span){(char *)own, given.bytes, true}, error);
    TRY(CU(cuMemcpyDtoHAsync_v2, given.start, own, given.bytes, engine->stream));
    return CU(cuStreamSynchronize, engine->stream);
}

/* Put the step on the stream; or with a `graph`, add it there after the node *last, which it then becomes. */
static graphc_status launch(Engine *engine, const Binding *binding, char **bases, int64_t position, void *graph,
                            void **last, graphc_error *error) {
    const Step step = binding->program->steps[position];
    const Kernel kernel = tables->kernels[step.target];
    const unsigned blocks = binding->rows[position].blocks;
    if (!blocks) return GRAPHC_OK;
    int64_t *words = binding->words + step.first_word;
    char *pointers[kernel.pointer_count + 1];
    void *arguments[kernel.pointer_count + kernel.size_count + 1];
    void *function = engine->gpu->kernels[step.target].function;
    for (int32_t i = 0; i < kernel.pointer_count; i++, words += 2)
        pointers[i] = bases[words[0]] + words[1], arguments[i] = &pointers[i];
    for (int32_t i = 0; i < kernel.size_count; i++) arguments[kernel.pointer_count + i] = &words[i];
    if (!graph)
        return CU(cuLaunchKernel, function, blocks, 1, 1, kernel.threads, 1, 1, 0, engine->stream, arguments, NULL);
    const KernelNode node = {function, {blocks, 1, 1}, {kernel.threads, 1, 1}, 0, arguments, NULL};
    void *before = *last;
    return CU(cuGraphAddKernelNode, last, graph, before ? &before : NULL, before != NULL, &node);
}

/* It is built node by node. Capturing a stream would be spoiled by what the program's other threads may do. */
static graphc_status make_graph(Engine *engine, const Binding *binding, char **bases, int64_t first, int64_t end,
                                graphc_error *error) {
    void *graph, *last = NULL, *made;
    TRY(CU(cuGraphCreate, &graph, 0));
    graphc_status status = GRAPHC_OK;
    for (int64_t i = first; status == GRAPHC_OK && i < end; i++)
        status = launch(engine, binding, bases, i, graph, &last, error);
    if (status == GRAPHC_OK) status = CU(cuGraphInstantiateWithFlags, &made, graph, 0);
    if (status == GRAPHC_OK) binding->rows[first].graph = made;
    driver.cuGraphDestroy(graph);
    return status;
}

static graphc_status run_segment(Engine *engine, const Binding *binding, char **bases, int64_t *position,
                                 graphc_error *error) {
    const int64_t first = *position;
    Row *row = &binding->rows[first];
    while (binding->program->steps[*position].kind == LAUNCH) ++*position;
    if (row->has_run && !row->graph && *position > first + 1)
        TRY(make_graph(engine, binding, bases, first, *position, error));
    if (row->graph) return CU(cuGraphLaunch, row->graph, engine->stream);
    row->has_run = true;
    for (int64_t i = first; i < *position; i++) TRY(launch(engine, binding, bases, i, NULL, NULL, error));
    return GRAPHC_OK;
}

static graphc_status walk(Engine *engine, const Binding *binding, char **bases, int64_t *position,
                          graphc_error *error) {
    for (;;) {
        const Step step = binding->program->steps[*position];
        if (step.kind == LAUNCH) {
            TRY(run_segment(engine, binding, bases, position, error));
        } else if (step.kind == JUMP) {
            const int64_t *words = binding->words + step.first_word;
            uint8_t flag;
            TRY(copy_out(engine, bases[words[0]] + words[1], host_span(&flag, 1), error));
            *position = (flag != 0) == words[2] ? step.target : *position + 1;
        } else {
            return GRAPHC_OK;
        }
    }
}
