/* lifetimes FIRST SECOND: two libraries of one name live in a process, survive a fork, and leave no thread behind. */
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libnet.h"
#include "support.h"

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = -2;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

/* A thread that has been joined stays in /proc for a moment. */
static int settles_at(int count) {
    for (int tries = 0; tries < 2000 && thread_count() != count; tries++) usleep(1000);
    return thread_count() == count;
}

#define FUNCTION(library, name) ((__typeof__(&name))dlsym(library, #name))

static void run(void *library, net_context *context, float *image, float *scores) {
    const int64_t shape[] = {1, 3, 64, 64}, output_shape[] = {1, 4};
    const graphc_model *model = FUNCTION(library, net_describe)();
    graphc_tensor x = graphc_tensor_for(model->inputs, image, shape);
    graphc_tensor y = graphc_tensor_for(model->outputs, scores, output_shape);
    REQUIRE(!FUNCTION(library, net_run)(context, &x, 1, &y, 1, &error));
}

int main(int count, char **words) {
    REQUIRE(count == 3);
    const graphc_size largest[] = {{"N", 1}, {"H", 64}, {"W", 64}};
    const graphc_options options = options_for(3, largest);
    float *image = read_file("x.bin", NULL), scores[2][4], again[4];
    void *libraries[2];
    net_context *contexts[2];
    for (int i = 0; i < 2; i++) {
        REQUIRE(libraries[i] = dlopen(words[1 + i], RTLD_NOW | RTLD_GLOBAL));
        REQUIRE(!FUNCTION(libraries[i], net_create)(&options, &contexts[i], &error));
    }
    REQUIRE(thread_count() == 5);
    for (int i = 0; i < 2; i++) run(libraries[i], contexts[i], image, scores[i]);

    int status;
    if (!fork()) {
        run(libraries[0], contexts[0], image, again);
        REQUIRE(thread_count() == 3 && !memcmp(again, scores[0], sizeof again));
        FUNCTION(libraries[1], net_destroy)(contexts[1]);
        exit(0);
    }
    REQUIRE(wait(&status) > 0 && status == 0);

    FUNCTION(libraries[0], net_destroy)(contexts[0]);
    REQUIRE(settles_at(3));
    REQUIRE(!dlclose(libraries[0]) && !dlclose(libraries[1])); /* The second context was never destroyed. */
    REQUIRE(settles_at(1));
    if (!fork()) exit(0);
    REQUIRE(wait(&status) > 0 && status == 0);
    print_floats(scores[0], 8);
}
