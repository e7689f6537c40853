/* infer N H W THREADS: prints the CPU level, and the outputs for x.bin. With no code for this CPU, it prints why. */
#include "libnet.h"
#include "support.h"

int main(int count, char **words) {
    REQUIRE(count == 5);
    const int64_t shape[] = {atoi(words[1]), 3, atoi(words[2]), atoi(words[3])};
    const graphc_size largest[] = {{"W", shape[3]}, {"N", shape[0]}, {"H", shape[2]}};
    const graphc_options options = options_for(atoi(words[4]), largest);
    const graphc_model *model = net_describe();
    REQUIRE(model->api_version == 1 && model->input_count == 1 && !strcmp(model->inputs[0].name, "data"));
    REQUIRE(model->inputs[0].shape[1] == 3 && !strcmp(model->dimensions[model->inputs[0].dimensions[2]], "H"));

    net_context *context;
    if (net_create(&options, &context, &error)) {
        printf("%d %s\n", error.status, error.message);
        return 0;
    }
    int64_t output_shape[2];
    graphc_tensor x = graphc_tensor_for(&model->inputs[0], read_file("x.bin", NULL), shape);
    REQUIRE(!net_output_shape(context, &x, 1, 0, output_shape, &error));
    float *scores = malloc(sizeof(float) * output_shape[0] * output_shape[1]);
    graphc_tensor y = graphc_tensor_for(&model->outputs[0], scores, output_shape);
    REQUIRE(!net_run(context, &x, 1, &y, 1, &error));
    puts(net_target(context));
    print_floats(scores, output_shape[0] * output_shape[1]);
    net_destroy(context);
    free(scores), free(x.data);
}
