/* What tables.py writes for each model, and the rest of a library reads. A "value" is the position of a formula. */

#include <stddef.h>

#include "types.h"

/* The number `a`, the size of the dimension `a`, or a function of two earlier values. */
typedef struct {
    enum { NUMBER, SIZE, ADD, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM } operation;
    int64_t a, b;
} Formula;

typedef struct {
    enum { LAUNCH, JUMP, REFUSE, END } kind;
    int32_t first_word;
    int32_t target; /* The kernel, the position to jump to, or the first piece of the message. */
    int32_t amount; /* The value of a launch's work or blocks, or how many numbers a refusal puts between its pieces. */
} Step;

typedef struct {
    int32_t value; /* It may not be negative. */
    const char *need;
} Guard;

/* Its steps start with those that prepare the variables, up to an END. */
typedef struct {
    int32_t formula_count, word_count, step_count, guard_count, first_main_step, arena_bytes, prepared_bytes;
    const Formula *formulas;
    const int32_t *words;   /* The values of the steps' arguments; on a GPU, after the tensors' places in the arena. */
    const int32_t *extents; /* The values of the outputs' sizes, or the labels', one tensor after another. */
    const Step *steps;
    const Guard *guards;
    const int64_t *typical; /* The sizes that its schedules were chosen for. */
} Program;

enum { RUNNING, TRAINING, TASK_COUNT };

/* A bit of CPUID, and the register states that the system must save for it to be usable. */
typedef struct {
    const char *name;
    uint32_t leaf, subleaf, word, bit, states;
} Feature;

typedef struct {
    const char *name;
    int32_t feature_count;
    const Feature *features;
    int32_t capability; /* The least that a GPU needs, as in 75. */
    int32_t program_counts[TASK_COUNT];
    const Program *programs[TASK_COUNT];
} Level;

/* What the MXPred calls accept. */
typedef struct {
    uint64_t checksum;
    int32_t is_uncut; /* If so, the caller must name the compiled outputs. */
} KnownGraph;

typedef struct {
    const char *name;
    int32_t dtype;
    uint64_t size, checksum;
} KnownParameter;

typedef struct {
    int32_t graph_count, parameter_count, unread_count;
    const KnownGraph *graphs;
    const KnownParameter *parameters;
    const char *const *unread; /* Inputs and labels that no output depends on. */
} Checkpoint;

/* A CPU's function, or PTX and how to launch it. */
typedef struct {
    const char *code;
    int32_t pointer_count, size_count, threads;
} Kernel;

typedef struct {
    graphc_model model;
    int32_t level_count;
    const Level *levels; /* The best comes first. */
    int32_t kernel_count;
    const Kernel *kernels;
    const char *const *pieces;
    const char *weights, *weights_file; /* One of them is NULL. */
    uint64_t weights_bytes, weights_checksum;
    int64_t state_bytes, initial_offset, initial_bytes; /* The state starts as that part of the weights, then zeros. */
    const int64_t *variable_offsets;
    const Checkpoint *checkpoint;
} Tables;

#pragma GCC visibility push(hidden)
extern const Tables MODEL__tables;
#pragma GCC visibility pop
