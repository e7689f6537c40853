/* Prints the status and the message of many wrong calls, and then shows that the context still works. */
#include "libnet.h"
#include "support.h"

static void show(const char *what, graphc_status status) {
    REQUIRE(status != GRAPHC_OK && error.status == (int32_t)status);
    printf("%s: %d %s\n", what, status, error.message);
}

#define WITH(what, change) \
    x = good_x, y = good_y, change, show(what, net_run(context, &x, 1, &y, 1, &error))
#define SHAPE(...) (const int64_t[]){__VA_ARGS__}

int main(void) {
    net_context *context;
    graphc_size largest[] = {{"N", 2}, {"H", 9}, {"W", 9}};
    graphc_options options = options_for(2, largest);
    show("no sizes", net_create(NULL, &context, &error));
    REQUIRE(!context);
    largest[1].dimension = "h", show("unknown size", net_create(&options, &context, &error));
    largest[1] = (graphc_size){"H", INT32_MAX}, largest[0].size = largest[2].size = INT32_MAX;
    show("huge", net_create(&options, &context, &error));
    largest[0].size = 2, largest[1].size = largest[2].size = 9;
    options.api_version = 2, show("version", net_create(&options, &context, &error));
    options.api_version = 1, options.threads = -1, show("threads", net_create(&options, &context, &error));
    options.threads = 2, options.target = "sparc", show("target", net_create(&options, &context, &error));
    options.target = NULL;
    REQUIRE(!net_create(&options, &context, &error));

    float *data = calloc(2 * 3 * 9 * 9, sizeof *data), *scores = malloc(2 * 4 * sizeof *scores);
    const graphc_tensor good_x = graphc_tensor_for(net_describe()->inputs, data, SHAPE(2, 3, 9, 9));
    const graphc_tensor good_y = graphc_tensor_for(net_describe()->outputs, scores, SHAPE(2, 4));
    graphc_tensor x, y;
    WITH("channels", x.shape = SHAPE(2, 4, 9, 9));
    WITH("rank", x.ndim = 3);
    WITH("empty", x.shape = SHAPE(0, 3, 9, 9));
    WITH("too large", x.shape = SHAPE(3, 3, 9, 9));
    WITH("too small", x.shape = SHAPE(2, 3, 3, 9));
    WITH("dtype", x.dtype.bits = 64);
    WITH("no shape", x.shape = NULL);
    WITH("no data", x.data = NULL);
    WITH("device", x.device_type = 2);
    WITH("strides", x.strides = SHAPE(243, 1, 27, 3));
    WITH("alignment", x.byte_offset = 2);
    WITH("output", y.shape = SHAPE(1, 4));
    WITH("overlap", y.data = data + 5);
    show("count", net_run(context, &good_x, 1, &good_y, 0, &error));
    show("no context", net_run(NULL, &good_x, 1, &good_y, 1, &error));
    REQUIRE(net_run(context, NULL, 1, &good_y, 1, NULL) == GRAPHC_BAD_ARGUMENT);

    x = good_x, x.strides = SHAPE(243, 81, 9, 1), x.data = (char *)data - 64, x.byte_offset = 64;
    REQUIRE(!net_run(context, &x, 1, &good_y, 1, &error));
    print_floats(scores, 8);
    net_destroy(context), net_destroy(NULL);
    free(data), free(scores);
}
