/* What the test programs share. Each is compiled against a library named net. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static graphc_error error;

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, error.message), exit(1)))

/* The bytes end with a zero that `size` does not count. */
static inline void *read_file(const char *path, long *size) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && !fseek(file, 0, SEEK_END));
    long length = ftell(file);
    void *bytes = calloc(1, length + 1);
    rewind(file);
    REQUIRE(fread(bytes, 1, length, file) == (size_t)length);
    fclose(file);
    if (size) *size = length;
    return bytes;
}

static inline void print_floats(const float *numbers, long count) {
    for (long i = 0; i < count; i++) printf("%.9g%c", numbers[i], i + 1 < count ? ' ' : '\n');
}

/* Options for the classifier, with the sizes N, H and W. */
static inline graphc_options options_for(int threads, const graphc_size *largest) {
    graphc_options options = GRAPHC_DEFAULT_OPTIONS;
    options.threads = threads, options.largest = largest, options.largest_count = 3;
    return options;
}
