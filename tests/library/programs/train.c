/* train STEPS BATCH: prints each step's loss, then fc_weight, then the outputs for the first batch.
 * Half way, it lowers the rate and moves to a new context. */
#include "libnet.h"
#include "support.h"

enum { SIDE = 8 };

static void copy_variables(net_context *from, net_context *to) {
    const graphc_model *model = net_describe();
    for (int i = 0; i < model->variable_count; i++) {
        double room[512];
        const graphc_tensor tensor = graphc_tensor_for(&model->variables[i], room, NULL);
        REQUIRE(!net_read(from, model->variables[i].name, &tensor, &error));
        REQUIRE(!net_write(to, model->variables[i].name, &tensor, &error));
    }
}

int main(int count, char **words) {
    REQUIRE(count == 3);
    const int64_t steps = atoi(words[1]), batch = atoi(words[2]), shape[] = {batch, 3, SIDE, SIDE};
    const graphc_size largest[] = {{"N", batch}};
    graphc_options options = options_for(2, largest);
    options.largest_count = 1;
    const graphc_model *model = net_describe();
    float *images = read_file("x.bin", NULL), *labels = read_file("labels.bin", NULL);
    net_context *context, *next;
    REQUIRE(!net_create(&options, &context, &error) && !net_create(&options, &next, &error));

    float weight[4 * 6], scores[batch * 4];
    const int64_t output_shape[] = {batch, 4}, weight_shape[] = {4, 6};
    const graphc_tensor first = graphc_tensor_for(model->inputs, images, shape);
    const graphc_tensor y = graphc_tensor_for(model->outputs, scores, output_shape);
    for (int step = 0; step < steps; step++) {
        if (step == steps / 2) {
            REQUIRE(!net_set_learning_rate(context, 0.01, &error));
            copy_variables(context, next);
            net_destroy(context), context = next;
        }
        double loss;
        graphc_tensor x = graphc_tensor_for(model->inputs, images + step * batch * 3 * SIDE * SIDE, shape);
        graphc_tensor label = graphc_tensor_for(model->labels, labels + step * batch, shape);
        REQUIRE(!net_step(context, &x, 1, &label, 1, &loss, &error));
        printf("%.9g%c", loss, step + 1 < steps ? ' ' : '\n');
        if (step == steps - 2)
            REQUIRE(!net_run(context, &first, 1, &y, 1, &error)); /* The next run must prepare anew. */
    }
    graphc_tensor tensor = graphc_tensor_for(model->outputs, weight, weight_shape);
    REQUIRE(!net_read(context, "fc_weight", &tensor, &error));
    REQUIRE(net_read(context, "fc_bias", &tensor, &error) == GRAPHC_BAD_SHAPE);
    REQUIRE(net_write(context, "fc_wait", &tensor, &error) == GRAPHC_BAD_ARGUMENT);
    REQUIRE(net_step(context, &first, 1, &y, 1, NULL, &error) == GRAPHC_BAD_SHAPE);
    REQUIRE(net_set_learning_rate(context, -1, &error) == GRAPHC_BAD_ARGUMENT);
    REQUIRE(!net_run(context, &first, 1, &y, 1, &error));
    print_floats(weight, 4 * 6), print_floats(scores, batch * 4);
    net_destroy(context);
    free(images), free(labels);
}
