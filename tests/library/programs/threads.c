/* Eight threads run at once, each on its own context and its own images of x.bin, at changing sizes. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "libnet.h"
#include "support.h"

enum { THREADS = 8, SIDE = 40, IMAGE = 3 * SIDE * SIDE, ROUNDS = 6 };

static float *images, scores[THREADS][2][4];
static pthread_barrier_t barrier;

static void *work(void *number) {
    const intptr_t i = (intptr_t)number;
    const graphc_size largest[] = {{"N", 2}, {"H", SIDE}, {"W", SIDE}};
    const graphc_options options = options_for(1 + i % 2, largest);
    net_context *context;
    REQUIRE(!net_create(&options, &context, NULL));
    pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier);
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t shape[] = {1 + round % 2, 3, SIDE, SIDE}, output_shape[] = {shape[0], 4};
        graphc_tensor x = graphc_tensor_for(net_describe()->inputs, images + 2 * i * IMAGE, shape);
        graphc_tensor y = graphc_tensor_for(net_describe()->outputs, scores[i], output_shape);
        REQUIRE(!net_run(context, &x, 1, &y, 1, NULL));
    }
    pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier);
    net_destroy(context);
    return NULL;
}

static int was_refused;

/* Two threads use one context, until one is told that it is busy. */
static void *contend(void *context) {
    const int64_t shape[] = {1, 3, SIDE, SIDE}, output_shape[] = {1, 4};
    float own[4];
    graphc_tensor x = graphc_tensor_for(net_describe()->inputs, images, shape);
    graphc_tensor y = graphc_tensor_for(net_describe()->outputs, own, output_shape);
    while (!__atomic_load_n(&was_refused, __ATOMIC_SEQ_CST)) {
        graphc_status status = net_run(context, &x, 1, &y, 1, NULL);
        REQUIRE(status == GRAPHC_OK || status == GRAPHC_BUSY);
        if (status == GRAPHC_BUSY) __atomic_store_n(&was_refused, 1, __ATOMIC_SEQ_CST);
    }
    return NULL;
}

static long memory_in_use(void) {
    char sizes[256] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    REQUIRE(read(file, sizes, sizeof sizes - 1) > 0 && !close(file));
    return atol(sizes) * 4096 + (long)mallinfo2().uordblks;
}

int main(int count, char **words) {
    (void)words;
    pthread_t threads[THREADS];
    images = read_file("x.bin", NULL);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (intptr_t i = 0; i < THREADS; i++) REQUIRE(!pthread_create(&threads[i], NULL, work, (void *)i));
    pthread_barrier_wait(&barrier);
    long before = memory_in_use();
    pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier);
    REQUIRE(count > 1 || memory_in_use() == before); /* Any argument says that valgrind is allocating too. */
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    print_floats(scores[0][0], THREADS * 2 * 4);

    const graphc_size largest[] = {{"N", 1}, {"H", SIDE}, {"W", SIDE}};
    const graphc_options options = options_for(1, largest);
    net_context *shared;
    REQUIRE(!net_create(&options, &shared, &error) && !pthread_create(&threads[0], NULL, contend, shared));
    contend(shared), pthread_join(threads[0], NULL);
    net_destroy(shared), free(images);
}
