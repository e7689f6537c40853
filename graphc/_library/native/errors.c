/* Messages are written to the caller's graphc_error, so that a failure allocates nothing. */

#define TRY(call)                                 \
    do {                                          \
        graphc_status tried = (call);             \
        if (tried != GRAPHC_OK) return tried;     \
    } while (0)

static void say_list(graphc_error *error, const char *format, va_list arguments) {
    if (!error) return;
    size_t used = strlen(error->message);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
}

__attribute__((format(printf, 3, 4))) static graphc_status fail(graphc_error *error, graphc_status status,
                                                                const char *format, ...) {
    if (error) error->status = status, error->message[0] = 0;
    va_list arguments;
    va_start(arguments, format);
    say_list(error, format, arguments);
    va_end(arguments);
    return status;
}

/* Add to the message that `fail` began. */
__attribute__((format(printf, 2, 3))) static void say(graphc_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_list(error, format, arguments);
    va_end(arguments);
}

/* With `dimensions`, an axis that has a name shows that. */
static void say_shape(graphc_error *error, int32_t ndim, const int64_t *shape, const int32_t *dimensions) {
    say(error, "(");
    for (int32_t i = 0; i < ndim; i++) {
        if (dimensions && dimensions[i] >= 0) say(error, "%s%s", i ? ", " : "", model->dimensions[dimensions[i]]);
        else say(error, "%s%" PRId64, i ? ", " : "", shape[i]);
    }
    say(error, ")");
}

static void say_sizes(graphc_error *error, const int64_t *sizes) {
    for (int32_t i = 0; i < model->dimension_count; i++)
        say(error, "%s%s = %" PRId64, i ? ", " : "", model->dimensions[i], sizes[i]);
}

static void say_dtype(graphc_error *error, graphc_dtype dtype) {
    static const char *const kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex"};
    if (dtype.code < sizeof kinds / sizeof *kinds) say(error, "%s%d", kinds[dtype.code], dtype.bits);
    else if (dtype.code == GRAPHC_BOOL && dtype.bits == 8) say(error, "bool");
    else say(error, "{%d, %d}", dtype.code, dtype.bits);
    if (dtype.lanes != 1) say(error, " in %d lanes", dtype.lanes);
}

static void say_names(graphc_error *error, const graphc_port *ports, int32_t count) {
    for (int32_t i = 0; i < count; i++) say(error, "%s'%s'", i ? ", " : "", ports[i].name);
}
