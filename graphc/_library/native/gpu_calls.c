/* The calls of gpu.h. */

graphc_status MODEL_create_on(int32_t gpu, const graphc_options *options, MODEL_context **context,
                              graphc_error *error) {
    return create(gpu, options, context, error);
}

graphc_status MODEL_set_stream(MODEL_context *context, void *stream, graphc_error *error) {
    TRY(enter(context, error));
    context->engine.callers_stream = stream;
    return leave(context, GRAPHC_OK, error);
}
