/* engine.h on a CPU: the JIT's own walker and thread pool, working on the caller's memory. */

#pragma GCC visibility push(hidden)
void MODEL__graphc_pool_start(void *pool, int64_t workers);
void MODEL__graphc_pool_stop(void *pool);
int64_t MODEL__graphc_run(void *pool, const Row *rows, int64_t first, char **bases);
#pragma GCC visibility pop

enum { DEFAULT_GPU = NO_GPU };

struct Engine {
    int32_t threads;
    bool has_workers, was_forked;
    Memory pool, scratch, arena, prepared, state;
};

/* A step of graphc_runtime/abi.py. */
struct Row {
    int64_t kernel, words, parts_or_position;
};
_Static_assert(sizeof(Row) == 8 * STEP_WORDS, "the walker takes other rows");

#ifdef __x86_64__
#include <cpuid.h>

static bool has_feature(const Feature *feature) {
    uint32_t words[4], saved = 0, unused;
    if (__get_cpuid_max(feature->leaf & 0x80000000u, NULL) < feature->leaf) return false;
    __cpuid(1, words[0], words[1], words[2], words[3]);
    if (words[2] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    __cpuid_count(feature->leaf, feature->subleaf, words[0], words[1], words[2], words[3]);
    return (words[feature->word] >> feature->bit & 1) && (saved & feature->states) == feature->states;
}
#else
#include <sys/auxv.h>

static bool has_feature(const Feature *feature) { return getauxval(AT_HWCAP) >> feature->bit & 1; }
#endif

static bool can_run(const Level *level) {
    for (int32_t i = 0; i < level->feature_count; i++)
        if (!has_feature(&level->features[i])) return false;
    return true;
}

static graphc_status open_engine(Engine *engine, const graphc_options *options, int32_t gpu, const Level **level,
                                 graphc_error *error) {
    (void)gpu;
    const Level *least;
    engine->threads = options->threads ? options->threads : default_threads();
    TRY(find_levels(options->target, level, &least, error));
    for (; *level <= least; ++*level)
        if (can_run(*level)) return GRAPHC_OK;
    fail(error, GRAPHC_UNSUPPORTED_CPU, "The code for %s needs", least->name);
    for (int32_t i = 0; i < least->feature_count; i++)
        if (!has_feature(&least->features[i])) say(error, " %s,", least->features[i].name);
    say(error, " which this CPU lacks; compile the model for a lower level, or for several with --target x86-64.");
    return GRAPHC_UNSUPPORTED_CPU;
}

static int64_t pool_bytes(const Engine *engine) { return (int64_t)engine->threads * POOL_BYTES_PER_THREAD; }

static void start_threads(Engine *engine) {
    sigset_t all, before;
    sigfillset(&all); /* The program's signals are for its own threads. */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    memset(engine->pool.start, 0, (size_t)pool_bytes(engine));
    MODEL__graphc_pool_start(engine->pool.start, engine->threads - 1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    engine->has_workers = true, engine->was_forked = false;
}

static void stop_threads(Engine *engine) {
    if (engine->has_workers) MODEL__graphc_pool_stop(engine->pool.start);
    engine->has_workers = false;
}

static void forget_threads(Engine *engine) { engine->has_workers = false, engine->was_forked = true; }

static graphc_status allocate_slots(Engine *engine, int64_t arena_bytes, int64_t prepared_bytes, const char *weights,
                                    char **bases, graphc_error *error) {
    int64_t scratch_bytes = (int64_t)engine->threads * SCRATCH_BYTES;
    if (!(allocate(&engine->pool, pool_bytes(engine)) && allocate(&engine->scratch, scratch_bytes) &&
          allocate(&engine->arena, arena_bytes) && allocate(&engine->prepared, prepared_bytes) &&
          allocate(&engine->state, tables->state_bytes)))
        return fail(error, GRAPHC_NO_MEMORY, "Cannot allocate %" PRId64 " bytes for a context; ask for smaller sizes.",
                    arena_bytes + prepared_bytes + scratch_bytes + tables->state_bytes);
    bases[SCRATCH_SLOT] = engine->scratch.start, bases[ARENA_SLOT] = engine->arena.start;
    bases[PREPARED_SLOT] = engine->prepared.start, bases[STATE_SLOT] = engine->state.start;
    bases[WEIGHTS_SLOT] = (char *)weights;
    start_threads(engine);
    return GRAPHC_OK;
}

static void close_engine(Engine *engine, Binding *bindings) {
    (void)bindings;
    stop_threads(engine);
    Memory *blocks[] = {&engine->pool, &engine->scratch, &engine->arena, &engine->prepared, &engine->state};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) release(blocks[i]);
}

static graphc_status begin_call(Engine *engine, graphc_error *error) {
    (void)error;
    if (engine->was_forked) start_threads(engine);
    return GRAPHC_OK;
}

static graphc_status end_call(Engine *engine, graphc_status status, graphc_error *error) {
    (void)engine, (void)error;
    return status;
}

static graphc_status fill_rows(Engine *engine, Binding *binding, const Program *program, const Range *values,
                               graphc_error *error) {
    (void)error;
    for (int32_t i = 0; i < program->step_count; i++) {
        const Step step = program->steps[i];
        const intptr_t words = (intptr_t)(binding->words + step.first_word);
        if (step.kind == LAUNCH)
            binding->rows[i] = (Row){(intptr_t)tables->kernels[step.target].code, words,
                                     parts_for(values[step.amount].high, engine->threads)};
        else binding->rows[i] = (Row){step.kind == JUMP ? ROW_JUMP : ROW_STOP, words, step.target};
    }
    return GRAPHC_OK;
}

static char *place_for(const Binding *binding, char **bases, int32_t position, const graphc_tensor *tensor) {
    (void)binding, (void)bases, (void)position;
    return start_of(tensor);
}

static graphc_status copy_in(Engine *engine, char *own, Span given, graphc_error *error) {
    (void)engine, (void)error;
    if (given.bytes && own != given.start) memcpy(own, given.start, given.bytes);
    return GRAPHC_OK;
}

static graphc_status copy_out(Engine *engine, const char *own, Span given, graphc_error *error) {
    return copy_in(engine, given.start, host_span(own, given.bytes), error);
}

static graphc_status walk(Engine *engine, const Binding *binding, char **bases, int64_t *position,
                          graphc_error *error) {
    (void)error;
    *position = MODEL__graphc_run(engine->pool.start, binding->rows, *position, bases);
    return GRAPHC_OK;
}
