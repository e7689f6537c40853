/* Sizes, offsets and guards, worked out from the sizes of the dimensions; and the code that they choose.
 *
 * The arithmetic is on ranges. Given one size for each dimension, it is exact. Given all sizes up to the largest, it
 * bounds the memory that a context can ever need, which need not be greatest at the largest sizes. */

typedef struct {
    int64_t low, high;
} Range;

#define BEYOND_MEMORY (INT64_C(1) << 61)

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t apply(int operation, int64_t a, int64_t b) {
    int64_t result;
    switch (operation) {
    case ADD: result = a + b; break;
    case MULTIPLY:
        if (__builtin_mul_overflow(a, b, &result)) result = (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
        break;
    case DIVIDE: /* A divisor is positive wherever the guards hold. */
        b = larger(b, 1);
        return a < 0 ? ~(~a / b) : a / b;
    default: return operation == MINIMUM ? smaller(a, b) : larger(a, b);
    }
    return larger(smaller(result, BEYOND_MEMORY), -BEYOND_MEMORY);
}

static void evaluate(const Program *program, const int64_t *sizes, bool and_smaller, Range *values) {
    for (int32_t i = 0; i < program->formula_count; i++) {
        const Formula formula = program->formulas[i];
        if (formula.operation == NUMBER) {
            values[i] = (Range){formula.a, formula.a};
        } else if (formula.operation == SIZE) {
            values[i] = (Range){and_smaller ? 1 : sizes[formula.a], sizes[formula.a]};
        } else { /* Every operation has its extremes at the corners. */
            Range a = values[formula.a], b = values[formula.b];
            int64_t first = apply(formula.operation, a.low, b.low);
            values[i] = (Range){first, first};
            for (int corner = 1; and_smaller && corner < 4; corner++) {
                int64_t other = apply(formula.operation, corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low);
                values[i] = (Range){smaller(values[i].low, other), larger(values[i].high, other)};
            }
        }
    }
}

/* The first guard that is sure to fail, or NULL. */
static const Guard *failed_guard(const Program *program, const Range *values) {
    for (int32_t i = 0; i < program->guard_count; i++)
        if (values[program->guards[i].value].high < 0) return &program->guards[i];
    return NULL;
}

/* How far these sizes are from those that the Program was scheduled for. Their product counts most, since kernels
 * join axes: a large batch of short sequences has the rows of one long one. */
static double distance(const Program *program, const int64_t *sizes) {
    double each = 1, whole = 1;
    for (int32_t i = 0; i < model->dimension_count; i++) {
        double ratio = (double)sizes[i] / (double)program->typical[i];
        each *= ratio > 1 ? ratio : 1 / ratio, whole *= ratio;
    }
    return each * (whole > 1 ? whole * whole : 1 / (whole * whole));
}

/* The levels that a context may choose from, best first: the one of that name, or with NULL all. */
static graphc_status find_levels(const char *name, const Level **best, const Level **least, graphc_error *error) {
    *best = tables->levels, *least = tables->levels + tables->level_count - 1;
    if (!name) return GRAPHC_OK;
    for (; *best <= *least; ++*best)
        if (!strcmp(name, (*best)->name)) return *least = *best, GRAPHC_OK;
    fail(error, GRAPHC_BAD_ARGUMENT, "The library has no code for the target '%s'; it has", name);
    for (int32_t i = 0; i < tables->level_count; i++) say(error, "%s %s", i ? "," : "", tables->levels[i].name);
    say(error, ".");
    return GRAPHC_BAD_ARGUMENT;
}

/* The nearest of the Programs whose guards hold. `values` are then its own. */
static graphc_status choose_program(const Level *level, int task, const int64_t *sizes, Range *values,
                                    const Program **chosen, graphc_error *error) {
    const Program *programs = level->programs[task], *end = programs + level->program_counts[task];
    const Guard *reason = NULL;
    int fewest = INT32_MAX;
    *chosen = NULL;
    for (const Program *program = programs; program < end; program++) {
        if (*chosen && distance(program, sizes) >= distance(*chosen, sizes)) continue;
        evaluate(program, sizes, false, values);
        int failures = 0;
        for (int32_t i = 0; i < program->guard_count; i++) failures += values[program->guards[i].value].high < 0;
        if (!failures) *chosen = program;
        else if (failures < fewest) fewest = failures, reason = failed_guard(program, values);
    }
    if (*chosen) {
        evaluate(*chosen, sizes, false, values);
        return GRAPHC_OK;
    }
    fail(error, GRAPHC_BAD_SHAPE, "The library cannot serve ");
    say_sizes(error, sizes);
    say(error, ": it needs %s.", reason->need);
    return GRAPHC_BAD_SHAPE;
}
