/* The calls of predict.h, on top of the library's own. */

static __thread graphc_error last_error;

typedef struct {
    MODEL_context *context;
    graphc_tensor *tensors; /* The inputs, then the outputs. */
    int64_t *extents;
    uint32_t *short_extents; /* The same, as MXNet gives them. */
    int32_t gpu, threads;
} Predictor;

/* The shapes that a caller gives. */
typedef struct {
    uint32_t count;
    const char **keys;
    const uint32_t *starts, *sizes;
} Shapes;

static int outcome(graphc_status status) { return status == GRAPHC_OK ? 0 : -1; }
static graphc_status null_argument(void) { return fail(&last_error, GRAPHC_BAD_ARGUMENT, "An argument is NULL."); }
static graphc_status no_memory(void) { return fail(&last_error, GRAPHC_NO_MEMORY, "Out of memory."); }

static int mxnet_dtype(graphc_dtype dtype) {
    int code = 0;
    while (code < DTYPE_COUNT && memcmp(&MXNET_DTYPES[code], &dtype, sizeof dtype)) code++;
    return code;
}

/* *position is -1 for a label or another input that no output depends on. */
static graphc_status find_input(const char *key, int32_t *position) {
    if (!key) return null_argument();
    for (*position = model->input_count - 1; *position >= 0; --*position)
        if (!strcmp(key, model->inputs[*position].name)) return GRAPHC_OK;
    for (int32_t i = 0; i < tables->checkpoint->unread_count; i++)
        if (!strcmp(key, tables->checkpoint->unread[i])) return GRAPHC_OK;
    fail(&last_error, GRAPHC_BAD_ARGUMENT, "The model has no input '%.200s'; it has ", key);
    say_names(&last_error, model->inputs, model->input_count), say(&last_error, ".");
    return GRAPHC_BAD_ARGUMENT;
}

/* Whether `keys` name the compiled outputs, each with or without its "_output". */
static bool are_outputs(uint32_t count, const char **keys) {
    for (uint32_t i = 0; keys && count == (uint32_t)model->output_count; i++) {
        if (i == count) return true;
        const char *name = model->outputs[i].name, *key = keys[i] ? keys[i] : "";
        size_t shared = (size_t)smaller((int64_t)strlen(name), (int64_t)strlen(key));
        const char *rest = name[shared] ? name + shared : key + shared;
        if (strncmp(name, key, shared) || (*rest && strcmp(rest, "_output"))) break;
    }
    return false;
}

/* White space outside strings does not count. */
static graphc_status check_graph(const char *graph, uint32_t output_count, const char **output_keys) {
    if (!graph) return null_argument();
    char *packed = malloc(strlen(graph) + 1), *end = packed;
    if (!packed) return no_memory();
    for (bool is_quoted = false; *graph; graph++) {
        is_quoted ^= *graph == '"';
        if (is_quoted && *graph == '\\' && graph[1]) *end++ = *graph++;
        if (is_quoted || !strchr(" \t\r\n", *graph)) *end++ = *graph;
    }
    uint64_t found = checksum(packed, (uint64_t)(end - packed));
    free(packed);
    for (int32_t i = 0; i < tables->checkpoint->graph_count; i++) {
        const KnownGraph known = tables->checkpoint->graphs[i];
        if (known.checksum != found) continue;
        if (output_count ? are_outputs(output_count, output_keys) : !known.is_uncut) return GRAPHC_OK;
        fail(&last_error, GRAPHC_BAD_ARGUMENT, "This library was compiled for the outputs ");
        say_names(&last_error, model->outputs, model->output_count);
        say(&last_error, "; name just those to MXPredCreatePartialOut, or compile it with other --outputs.");
        return GRAPHC_BAD_ARGUMENT;
    }
    return fail(&last_error, GRAPHC_BAD_ARGUMENT,
                "The graph is not the one that this library was compiled from; run graphc compile --mxpred on it.");
}

static graphc_status check_params(const void *params, int size) {
    Record *records;
    uint32_t count;
    graphc_status status = read_records(params, size, &records, &count, &last_error);
    for (int32_t i = 0; status == GRAPHC_OK && i < tables->checkpoint->parameter_count; i++) {
        const KnownParameter known = tables->checkpoint->parameters[i];
        const Record *record = records;
        while (record < records + count && !is_named(record, known.name)) record++;
        if (record == records + count || (int32_t)record->dtype != known.dtype || record->size != known.size ||
            checksum(record->data, record->size) != known.checksum)
            status = fail(&last_error, GRAPHC_BAD_WEIGHTS,
                          "The parameter '%s' %s the one that this library was compiled with; "
                          "run graphc compile --mxpred on these parameters.",
                          known.name, record == records + count ? "is missing, so it is not" : "differs from");
    }
    free(records);
    return status;
}

/* An input that `shapes` leaves out has the shape that it has in `old`, or else the compiled one. */
static graphc_status shape_inputs(Predictor *predictor, Shapes shapes, const Predictor *old) {
    int64_t *shape = predictor->extents;
    for (int32_t i = 0; i < model->input_count + model->output_count; shape += predictor->tensors[i++].ndim) {
        const graphc_port *port = i < model->input_count ? &model->inputs[i] : &model->outputs[i - model->input_count];
        predictor->tensors[i] = graphc_tensor_for(port, NULL, shape);
        for (int32_t axis = 0; axis < port->ndim; axis++)
            shape[axis] = (old ? old->tensors[i].shape : port->shape)[axis];
    }
    if (shapes.count && !(shapes.keys && shapes.starts && shapes.sizes)) return null_argument();
    for (uint32_t i = 0; i < shapes.count; i++) {
        int32_t position;
        TRY(find_input(shapes.keys[i], &position));
        if (position < 0) continue;
        const graphc_port *port = &model->inputs[position];
        int64_t given[MOST_AXES];
        graphc_tensor tensor = graphc_tensor_for(port, NULL, given);
        tensor.ndim = (int32_t)smaller(shapes.starts[i + 1] - shapes.starts[i], MOST_AXES);
        for (int32_t axis = 0; axis < tensor.ndim; axis++)
            given[axis] = shapes.sizes[shapes.starts[i] + (uint32_t)axis];
        TRY(check_type("input", &tensor, port, port->shape, port->dimensions, &last_error));
        memcpy((int64_t *)predictor->tensors[position].shape, given, sizeof *given * (size_t)tensor.ndim);
    }
    return GRAPHC_OK;
}

static graphc_status set_up_predictor(Predictor *predictor, Shapes shapes, const Predictor *old) {
    int32_t inputs = model->input_count, count = inputs + model->output_count;
    size_t axes = (size_t)(total_axes(model->inputs, inputs) + total_axes(model->outputs, model->output_count));
    predictor->tensors = calloc((size_t)count, sizeof *predictor->tensors);
    predictor->extents = calloc(axes + 1, sizeof *predictor->extents);
    predictor->short_extents = calloc(axes + 1, sizeof *predictor->short_extents);
    if (!predictor->tensors || !predictor->extents || !predictor->short_extents) return no_memory();
    TRY(shape_inputs(predictor, shapes, old));

    int64_t sizes[model->dimension_count + 1];
    graphc_size largest[model->dimension_count + 1];
    TRY(read_sizes(predictor->tensors, inputs, sizes, &last_error));
    for (int32_t i = 0; i < model->dimension_count; i++) largest[i] = (graphc_size){model->dimensions[i], sizes[i]};
    graphc_options options = GRAPHC_DEFAULT_OPTIONS;
    options.threads = predictor->threads, options.largest = largest, options.largest_count = model->dimension_count;
    TRY(create(predictor->gpu, &options, &predictor->context, &last_error));

    for (int32_t i = 0; i < count; i++) {
        graphc_tensor *tensor = &predictor->tensors[i];
        if (i >= inputs)
            TRY(MODEL_output_shape(predictor->context, predictor->tensors, inputs, i - inputs, (int64_t *)tensor->shape,
                                   &last_error));
        if (!(tensor->data = calloc(1, (size_t)bytes_of(tensor) + 1))) return no_memory();
    }
    for (size_t i = 0; i < axes; i++) predictor->short_extents[i] = (uint32_t)predictor->extents[i];
    return GRAPHC_OK;
}

static graphc_status make_predictor(Shapes shapes, const Predictor *old, int32_t gpu, int32_t threads,
                                    PredictorHandle *out) {
    Predictor *predictor = *out = calloc(1, sizeof *predictor);
    if (!predictor) return no_memory();
    predictor->gpu = gpu, predictor->threads = threads;
    graphc_status status = set_up_predictor(predictor, shapes, old);
    if (status != GRAPHC_OK) MXPredFree(predictor), *out = NULL;
    return status;
}

static graphc_status make_predictors(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
                                     Shapes shapes, uint32_t output_count, const char **output_keys, int count,
                                     PredictorHandle *out) {
    enum { MXNET_CPU = 1, MXNET_GPU = 2, MXNET_PINNED_CPU = 3 };
    const bool has_gpu = DEFAULT_GPU >= 0;
    if (!out) return null_argument();
    if (count < 1) return fail(&last_error, GRAPHC_BAD_ARGUMENT, "Cannot make %d predictors.", count);
    if (has_gpu ? dev_type != MXNET_GPU : dev_type != MXNET_CPU && dev_type != MXNET_PINNED_CPU)
        return fail(&last_error, GRAPHC_BAD_ARGUMENT, "dev_type is %d, but this library runs on %s.", dev_type,
                    has_gpu ? "a GPU; give 2" : "the CPU; give 1");
    TRY(check_graph(graph, output_count, output_keys));
    TRY(check_params(params, param_size));
    const int32_t threads = (int32_t)larger(default_threads() / count, 1);
    for (int i = 0; i < count; i++) {
        graphc_status status = make_predictor(shapes, NULL, has_gpu ? dev_id : NO_GPU, threads, &out[i]);
        while (status != GRAPHC_OK && i--) MXPredFree(out[i]), out[i] = NULL;
        TRY(status);
    }
    return GRAPHC_OK;
}

static graphc_status check_dtype(const char *key, int dtype) {
    int32_t position = -1, wanted = -1;
    for (int32_t i = 0; key && i < tables->checkpoint->parameter_count; i++)
        if (!strcmp(key, tables->checkpoint->parameters[i].name)) wanted = tables->checkpoint->parameters[i].dtype;
    if (wanted < 0) TRY(find_input(key, &position));
    if (position >= 0) wanted = mxnet_dtype(model->inputs[position].dtype);
    if (wanted < 0 || wanted == dtype) return GRAPHC_OK;
    return fail(&last_error, GRAPHC_BAD_DTYPE, "'%s' is given the dtype %d, but was compiled with %d.", key, dtype,
                wanted);
}

static graphc_status find_output(const Predictor *predictor, uint32_t index, const graphc_tensor **tensor) {
    if (!predictor) return null_argument();
    if (index >= (uint32_t)model->output_count)
        return fail(&last_error, GRAPHC_BAD_ARGUMENT, "There is no output %u; the model has %d.", index,
                    model->output_count);
    *tensor = &predictor->tensors[(uint32_t)model->input_count + index];
    return GRAPHC_OK;
}

static graphc_status check_size(const graphc_tensor *tensor, const char *name, const void *data, uint32_t size) {
    int64_t count = bytes_of(tensor) / (tensor->dtype.bits / 8);
    if (count == size) return data ? GRAPHC_OK : null_argument();
    return fail(&last_error, GRAPHC_BAD_SHAPE, "'%s' has %" PRId64 " elements, but the size given is %u.", name, count,
                size);
}

const char *MXGetLastError(void) { return last_error.message; }

int MXPredCreatePartialOut(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
                           uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
                           uint32_t output_count, const char **output_keys, PredictorHandle *out) {
    Shapes shapes = {input_count, keys, starts, sizes};
    return outcome(
        make_predictors(graph, params, param_size, dev_type, dev_id, shapes, output_count, output_keys, 1, out));
}

int MXPredCreateMultiThread(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
                            uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
                            int predictor_count, PredictorHandle *out) {
    Shapes shapes = {input_count, keys, starts, sizes};
    return outcome(make_predictors(graph, params, param_size, dev_type, dev_id, shapes, 0, NULL, predictor_count, out));
}

int MXPredCreate(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
                 uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
                 PredictorHandle *out) {
    return MXPredCreateMultiThread(graph, params, param_size, dev_type, dev_id, input_count, keys, starts, sizes, 1,
                                   out);
}

int MXPredCreateEx(const char *graph, const void *params, int param_size, int dev_type, int dev_id,
                   uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
                   uint32_t dtype_count, const char **dtype_keys, const int *dtypes, PredictorHandle *out) {
    if (dtype_count && !(dtype_keys && dtypes)) return outcome(null_argument());
    for (uint32_t i = 0; i < dtype_count; i++)
        if (check_dtype(dtype_keys[i], dtypes[i])) return -1;
    return MXPredCreate(graph, params, param_size, dev_type, dev_id, input_count, keys, starts, sizes, out);
}

int MXPredReshape(uint32_t input_count, const char **keys, const uint32_t *starts, const uint32_t *sizes,
                  PredictorHandle handle, PredictorHandle *out) {
    const Predictor *old = handle;
    if (!old || !out) return outcome(null_argument());
    return outcome(make_predictor((Shapes){input_count, keys, starts, sizes}, old, old->gpu, old->threads, out));
}

int MXPredFree(PredictorHandle handle) {
    Predictor *predictor = handle;
    if (!predictor) return 0;
    MODEL_destroy(predictor->context);
    for (int32_t i = 0; predictor->tensors && i < model->input_count + model->output_count; i++)
        free(predictor->tensors[i].data);
    free(predictor->tensors), free(predictor->extents), free(predictor->short_extents), free(predictor);
    return 0;
}

int MXPredSetInput(PredictorHandle handle, const char *key, const float *data, uint32_t size) {
    int32_t position;
    if (!handle) return outcome(null_argument());
    if (find_input(key, &position)) return -1;
    if (position < 0) return 0;
    const graphc_tensor *tensor = &((Predictor *)handle)->tensors[position];
    if (check_size(tensor, key, data, size)) return -1;
    memcpy(tensor->data, data, (size_t)bytes_of(tensor));
    return 0;
}

int MXPredForward(PredictorHandle handle) {
    const Predictor *predictor = handle;
    if (!predictor) return outcome(null_argument());
    const graphc_tensor *inputs = predictor->tensors, *outputs = inputs + model->input_count;
    return outcome(
        MODEL_run(predictor->context, inputs, model->input_count, outputs, model->output_count, &last_error));
}

int MXPredPartialForward(PredictorHandle handle, int step, int *steps_left) {
    if (!steps_left) return outcome(null_argument());
    *steps_left = 0;
    return step == 0 ? MXPredForward(handle) : 0;
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t **shape, uint32_t *ndim) {
    const Predictor *predictor = handle;
    const graphc_tensor *tensor;
    if (!shape || !ndim) return outcome(null_argument());
    if (find_output(predictor, index, &tensor)) return -1;
    *shape = predictor->short_extents + (tensor->shape - predictor->extents), *ndim = (uint32_t)tensor->ndim;
    return 0;
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int *dtype) {
    const graphc_tensor *tensor;
    if (!dtype) return outcome(null_argument());
    if (find_output(handle, index, &tensor)) return -1;
    *dtype = mxnet_dtype(tensor->dtype);
    return 0;
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float *data, uint32_t size) {
    const graphc_tensor *tensor;
    if (find_output(handle, index, &tensor) || check_size(tensor, model->outputs[index].name, data, size)) return -1;
    memcpy(data, tensor->data, (size_t)bytes_of(tensor));
    return 0;
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void *data, bool monitor_all) {
    (void)handle, (void)callback, (void)data, (void)monitor_all;
    return outcome(fail(&last_error, GRAPHC_BAD_ARGUMENT,
                        "A compiled library cannot be monitored; compile it with the layers to see as --outputs."));
}

/* Its records own their names and data. */
typedef struct {
    Record *records;
    uint32_t count;
} ArrayList;

static char *copy_of(const char *bytes, uint64_t size) {
    char *copy = calloc(1, size + 1);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

int MXNDListCreate(const char *file, int file_size, NDListHandle *out, uint32_t *length) {
    if (!out || !length) return outcome(null_argument());
    ArrayList *list = *out = calloc(1, sizeof *list);
    if (!list) return outcome(no_memory());
    graphc_status status = read_records(file, file_size, &list->records, length, &last_error);
    while (status == GRAPHC_OK && list->count < *length) {
        Record *record = &list->records[list->count++];
        record->name = copy_of(record->name, record->name_size), record->data = copy_of(record->data, record->size);
        if (!record->name || !record->data) status = no_memory();
    }
    if (status != GRAPHC_OK) MXNDListFree(list), *out = NULL;
    return outcome(status);
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char **key, const float **data, const uint32_t **shape,
                uint32_t *ndim) {
    const ArrayList *list = handle;
    if (!list || !key || !data || !shape || !ndim) return outcome(null_argument());
    if (index >= list->count)
        return outcome(
            fail(&last_error, GRAPHC_BAD_ARGUMENT, "There is no array %u; the list has %u.", index, list->count));
    const Record *record = &list->records[index];
    if (record->dtype) return outcome(fail(&last_error, GRAPHC_BAD_DTYPE, "The array %u is not float32.", index));
    *key = record->name, *data = (const float *)record->data, *shape = record->shape, *ndim = record->ndim;
    return 0;
}

int MXNDListFree(NDListHandle handle) {
    ArrayList *list = handle;
    for (uint32_t i = 0; list && i < list->count; i++)
        free((char *)list->records[i].name), free((char *)list->records[i].data);
    if (list) free(list->records);
    free(list);
    return 0;
}
