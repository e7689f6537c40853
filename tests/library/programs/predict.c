/* predict GRAPH PARAMS [OUTPUT]: a program for MXNet's predict calls. It prints the outputs for x.bin as one image and
 * as two, then the first array of PARAMS; or else why it could not. */
#include "libnet.h"
#include "support.h"

#ifndef DEV_TYPE
#define DEV_TYPE 1
#endif

static void forward(PredictorHandle predictor, const float *images, mx_uint count) {
    mx_uint *shape, ndim;
    float scores[32];
    int dtype, left;
    REQUIRE(MXPredSetInput(predictor, "data", images, 7) == -1 && strstr(MXGetLastError(), "the size given is 7"));
    REQUIRE(MXPredSetInput(predictor, "date", images, 7) == -1);
    REQUIRE(!MXPredSetInput(predictor, "data", images, count * 3 * 8 * 8));
    REQUIRE(count == 1 ? !MXPredForward(predictor) : !MXPredPartialForward(predictor, 0, &left) && !left);
    REQUIRE(!MXPredGetOutputShape(predictor, 0, &shape, &ndim) && ndim == 2 && shape[0] == count);
    REQUIRE(!MXPredGetOutputType(predictor, 0, &dtype) && dtype == 0);
    REQUIRE(MXPredGetOutput(predictor, 1, scores, count * shape[1]) == -1);
    REQUIRE(!MXPredGetOutput(predictor, 0, scores, count * shape[1]));
    print_floats(scores, count * shape[1]);
}

int main(int count, char **words) {
    long size;
    char *graph = read_file(words[1], NULL), *params = read_file(words[2], &size);
    float *images = read_file("x.bin", NULL);
    const char *keys[] = {"data", "softmax_label"}, **outputs = (const char **)words + 3;
    const mx_uint starts[] = {0, 4, 5}, one[] = {1, 3, 8, 8, 1}, two[] = {2, 3, 8, 8}, wrong[] = {2, 1, 8, 8};
    PredictorHandle first, second, several[2];
    if (count > 3 ? MXPredCreatePartialOut(graph, params, size, DEV_TYPE, 0, 1, keys, starts, one, 1, outputs, &first)
                  : MXPredCreate(graph, params, size, DEV_TYPE, 0, 2, keys, starts, one, &first)) {
        puts(MXGetLastError());
    } else {
        REQUIRE(MXPredReshape(1, keys, starts, wrong, first, &second) == -1 &&
                strstr(MXGetLastError(), "(N, 3, 8, 8)"));
        REQUIRE(!MXPredReshape(1, keys, starts, two, first, &second));
        forward(first, images, 1), MXPredFree(first), forward(second, images, 2), MXPredFree(second);

        const int float64 = 1;
        REQUIRE(MXPredCreate(graph, params, size, 3 - DEV_TYPE, 0, 1, keys, starts, one, &first) == -1);
        REQUIRE(MXPredCreateEx(graph, params, size, DEV_TYPE, 0, 1, keys, starts, one, 1, keys, &float64,
                               &first) == -1);
        if (count == 3) {
            REQUIRE(!MXPredCreateMultiThread(graph, params, size, DEV_TYPE, 0, 1, keys, starts, one, 2, several));
            MXPredFree(several[0]), MXPredFree(several[1]);
        }

        NDListHandle list;
        mx_uint length, ndim, elements = 1;
        const mx_uint *shape;
        const char *key;
        const float *data;
        for (long cut = 0; cut < size; cut += 7) REQUIRE(MXNDListCreate(params, cut, &list, &length) == -1);
        REQUIRE(!MXNDListCreate(params, size, &list, &length) && !MXNDListGet(list, 0, &key, &data, &shape, &ndim));
        while (ndim) elements *= shape[--ndim];
        puts(key), print_floats(data, elements);
        MXNDListFree(list);
    }
    free(graph), free(params), free(images);
}
