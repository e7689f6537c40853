// Two models' headers and archives in one C++ program.
#include <cstddef>
#include <cstdio>
#include <vector>

#include "libnet.h"
#include "libsum.h"

// Those of DLPack's DLTensor.
static_assert(sizeof(graphc_tensor) == 48 && offsetof(graphc_tensor, ndim) == 16 &&
                  offsetof(graphc_tensor, shape) == 24,
              "");

int main() {
    graphc_options options = GRAPHC_DEFAULT_OPTIONS;
    net_context *net;
    sum_context *sum;
    if (net_create(&options, &net, nullptr) || sum_create(&options, &sum, nullptr)) return 1;
    std::vector<float> image(3 * 8 * 8, 0.5f), scores(4), total(4);
    auto x = graphc_tensor_for(net_describe()->inputs, image.data(), nullptr);
    auto y = graphc_tensor_for(net_describe()->outputs, scores.data(), nullptr);
    auto z = graphc_tensor_for(sum_describe()->outputs, total.data(), nullptr);
    if (net_run(net, &x, 1, &y, 1, nullptr) || sum_run(sum, &y, 1, &z, 1, nullptr)) return 2;
    for (float number : total) std::printf("%.9g ", number);
    net_destroy(net), sum_destroy(sum);
}
