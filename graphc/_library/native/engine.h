/* The seam between a library and what runs its kernels: cpu.c or cuda.c. Each defines all that is declared here,
 * and DEFAULT_GPU. */

typedef struct Engine Engine; /* One context's part of the machine. It starts as zeros. */
typedef struct Row Row;       /* A step, ready to run. */

/* One task's steps, for the sizes of its last call. */
typedef struct {
    const Program *program;
    int64_t *sizes, *words, *extents;
    Row *rows;
} Binding;

/* Choose the level. `gpu` is the number of one, or NO_GPU. */
static graphc_status open_engine(Engine *engine, const graphc_options *options, int32_t gpu, const Level **level,
                                 graphc_error *error);

/* It may be open, half open, or still zeros. */
static void close_engine(Engine *engine, Binding *bindings);

/* The first and the last thing that a call does. All the functions below are called between them. */
static graphc_status begin_call(Engine *engine, graphc_error *error);
static graphc_status end_call(Engine *engine, graphc_status status, graphc_error *error);

/* Fill in the `bases` before FIRST_TENSOR_SLOT. The state is zeros. */
static graphc_status allocate_slots(Engine *engine, int64_t arena_bytes, int64_t prepared_bytes, const char *weights,
                                    char **bases, graphc_error *error);

/* Make the rows of `program`, in place of those of the binding's old one. The words are its own already. */
static graphc_status fill_rows(Engine *engine, Binding *binding, const Program *program, const Range *values,
                               graphc_error *error);

/* Where kernels find the caller's tensor at that position. */
static char *place_for(const Binding *binding, char **bases, int32_t position, const graphc_tensor *tensor);

/* Between the engine's memory at `own` and the caller's. They may be the same. */
static graphc_status copy_in(Engine *engine, char *own, Span given, graphc_error *error);
static graphc_status copy_out(Engine *engine, const char *own, Span given, graphc_error *error);

/* Run steps from *position on, and leave it at the END or the REFUSE that stops them. */
static graphc_status walk(Engine *engine, const Binding *binding, char **bases, int64_t *position, graphc_error *error);

/* In the child of a fork, and when the library is unloaded. */
static void forget_threads(Engine *engine);
static void stop_threads(Engine *engine);
