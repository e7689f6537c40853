/* gpu: a program with CUDA work of its own. It prints the outputs for x.bin, which go from GPU 0's memory to the
 * same, and then for the second image on the last GPU; or else why it could not. */
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libnet.h"
#include "support.h"

#define CU(name, ...) REQUIRE(!((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__))

enum { IMAGE = 3 * 8 * 8 };

int main(void) {
    const graphc_size largest[] = {{"N", 2}};
    graphc_options options = GRAPHC_DEFAULT_OPTIONS;
    options.largest = largest, options.largest_count = 1;
    net_context *context, *other;
    if (net_create(&options, &context, &error)) return printf("%d %s\n", error.status, error.message), 0;

    int count;
    char *memory;
    void *primary, *stream, *current;
    float *images = read_file("x.bin", NULL), scores[2 * 4];
    const size_t bytes = 2 * IMAGE * sizeof *images;
    CU(cuDeviceGetCount, &count), CU(cuDevicePrimaryCtxRetain, &primary, 0), CU(cuCtxPushCurrent_v2, primary);
    CU(cuStreamCreate, &stream, 1), CU(cuMemAlloc_v2, &memory, 4 + bytes + sizeof scores);

    const int64_t shape[] = {2, 3, 8, 8}, output_shape[] = {2, 4};
    graphc_tensor x = graphc_tensor_for(net_describe()->inputs, memory + 4, shape);
    graphc_tensor y = graphc_tensor_for(net_describe()->outputs, memory + 4 + bytes, output_shape);
    x.device_type = y.device_type = GRAPHC_CUDA;
    REQUIRE(!net_set_stream(context, stream, &error));
    CU(cuMemcpyHtoDAsync_v2, x.data, images, bytes, stream);
    REQUIRE(!net_run(context, &x, 1, &y, 1, &error));
    CU(cuMemcpyDtoH_v2, scores, y.data, sizeof scores);
    print_floats(scores, 2 * 4);

    y.device_id = 1;
    REQUIRE(net_run(context, &x, 1, &y, 1, &error) == GRAPHC_BAD_ARGUMENT && strstr(error.message, "another GPU"));
    REQUIRE(net_create_on(count, &options, &other, &error) == GRAPHC_NO_GPU && !other);
    REQUIRE(net_create_on(-1, &options, &other, &error) == GRAPHC_NO_GPU);
    REQUIRE(!net_create_on(count - 1, &options, &other, &error));
    x = graphc_tensor_for(net_describe()->inputs, images + IMAGE, (int64_t[]){1, 3, 8, 8});
    y = graphc_tensor_for(net_describe()->outputs, scores, (int64_t[]){1, 4});
    REQUIRE(!net_run(other, &x, 1, &y, 1, &error));
    print_floats(scores, 4);

    int status;
    if (!fork()) {
        int is_refused = net_run(other, &x, 1, &y, 1, &error) == GRAPHC_NO_GPU && strstr(error.message, "fork");
        net_destroy(other), _exit(!is_refused);
    }
    REQUIRE(wait(&status) > 0 && status == 0);

    net_destroy(context), net_destroy(other), free(images);
    CU(cuMemFree_v2, memory), CU(cuCtxPopCurrent_v2, &current);
    REQUIRE(current == primary);
    return 0;
}
