/* The weights: inside the library, or in a file that is mapped for as long as any context lives. */

static const char WEIGHTS_MAGIC[16] = {'g', 'r', 'a', 'p', 'h', 'c', ' ', 'w', 'e', 'i', 'g', 'h', 't', 's', 0, 1};

static char *mapped_weights;

/* The same as `checksum` in weights.py. */
static uint64_t checksum(const char *bytes, uint64_t size) {
    const uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t sum = size;
    for (uint64_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8) memcpy(&word, bytes + at, 8);
        else memcpy(&word, bytes + at, size - at);
        word += (at + 8) * mixer;
        word = (word ^ word >> 32) * mixer;
        sum += word ^ word >> 29;
    }
    return sum;
}

/* The folder is that of the file that this code was loaded from, or else the current one. */
static void find_weights(char *path, size_t room) {
    snprintf(path, room, "%s", tables->weights_file);
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4352], here[32];
    int digits = snprintf(here, sizeof here, "%08" PRIxPTR, (uintptr_t)find_weights);
    while (maps && fgets(line, sizeof line, maps)) {
        const char *end = strchr(line, '-'), *folder = strchr(line, '/');
        if (!end || !folder) continue;
        /* Lines are sorted, so the first that ends above this code holds it. */
        int length = (int)strcspn(++end, " ");
        if (length < digits || (length == digits && strncmp(end, here, (size_t)digits) <= 0)) continue;
        snprintf(path, room, "%.*s/%s", (int)(strrchr(folder, '/') - folder), folder, tables->weights_file);
        break;
    }
    if (maps) fclose(maps);
}

/* Where the file system can, pages that are not yet in memory then come as huge ones. */
static void ask_for_huge_pages(const char *weights) {
    char *first = aligned_up((char *)weights, HUGE_PAGE);
    int64_t pages = (weights + tables->weights_bytes - first) / HUGE_PAGE;
    if (pages > 0) madvise(first, (size_t)pages * HUGE_PAGE, MADV_HUGEPAGE);
}

static void unmap_weights(void) {
    if (mapped_weights) munmap(mapped_weights, FILE_HEADER_BYTES + tables->weights_bytes);
    mapped_weights = NULL;
}

static const char *fault_of_weights(int file) {
    struct stat about;
    struct { char magic[16]; uint64_t bytes, checksum; } header;
    if (fstat(file, &about) || !S_ISREG(about.st_mode) || read(file, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, WEIGHTS_MAGIC, sizeof WEIGHTS_MAGIC))
        return "it is no file of weights; name the one that graphc compile wrote with this library";
    if (header.bytes != tables->weights_bytes || header.checksum != tables->weights_checksum)
        return "it belongs to another library; use the one that graphc compile wrote with this one";
    if ((uint64_t)about.st_size != FILE_HEADER_BYTES + header.bytes)
        return "it is cut short or too long; copy it again";
    void *pages = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (pages == MAP_FAILED) return strerror(errno);
    ask_for_huge_pages((mapped_weights = pages) + FILE_HEADER_BYTES);
    if (checksum(mapped_weights + FILE_HEADER_BYTES, header.bytes) == header.checksum) return NULL;
    unmap_weights();
    return "it is damaged; copy it again";
}

/* The caller holds the lock on the list of contexts. */
static graphc_status open_weights(const char *path, const char **weights, graphc_error *error) {
    if (tables->weights) {
        if (path) return fail(error, GRAPHC_BAD_ARGUMENT, "The weights are inside this library; name no file.");
        ask_for_huge_pages(*weights = tables->weights);
        return GRAPHC_OK;
    }
    if (!mapped_weights) {
        char beside[4608];
        if (!path) find_weights(beside, sizeof beside), path = beside;
        int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        const char *fault = file < 0 ? strerror(errno) : fault_of_weights(file);
        if (file >= 0) close(file);
        if (fault) return fail(error, GRAPHC_BAD_WEIGHTS, "Cannot load the weights in %.300s: %s.", path, fault);
    }
    *weights = mapped_weights + FILE_HEADER_BYTES;
    return GRAPHC_OK;
}
