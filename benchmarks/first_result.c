/* Runs a library named net once on zeros, and exits. library.py times the whole process. */
#include <stdio.h>
#include <stdlib.h>

#include "libnet.h"

static graphc_tensor zeros_for(const graphc_port *port) {
    size_t count = 1;
    for (int32_t axis = 0; axis < port->ndim; axis++) count *= (size_t)port->shape[axis];
    return graphc_tensor_for(port, calloc(count, port->dtype.bits / 8), NULL);
}

int main(void) {
    graphc_tensor x = zeros_for(net_describe()->inputs), y = zeros_for(net_describe()->outputs);
    net_context *context;
    graphc_error error;
    if (net_create(NULL, &context, &error) || net_run(context, &x, 1, &y, 1, &error))
        return fprintf(stderr, "%s\n", error.message), 1;
}
