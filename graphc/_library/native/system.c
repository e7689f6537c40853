/* What a library asks of the host: its cores, and memory. */

/* The digits at *text, which moves past them and one more character. 0 if there are none. */
static int64_t take_number(const char **text) {
    int64_t number = 0;
    for (; **text >= '0' && **text <= '9' && number < INT64_MAX / 20; ++*text) number = 10 * number + (**text - '0');
    *text += **text != 0;
    return number;
}

static int64_t number_in_file(const char *folder, const char *group, const char *name, int position) {
    char path[1024], line[64] = "";
    snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", folder, group, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const char *text = fgets(line, sizeof line, file) ? line : "";
    fclose(file);
    if (position) take_number(&text);
    return take_number(&text);
}

/* Affinity and the CPU quotas of the process's control groups, as graphc_runtime/threads.py reads them. */
static int64_t usable_cores(void) {
    cpu_set_t allowed;
    int64_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    FILE *memberships = fopen("/proc/self/cgroup", "re");
    for (char line[512]; memberships && fgets(line, sizeof line, memberships);) {
        bool is_unified = !strncmp(line, "0::", 3);
        char *group = strchr(line, '/');
        if (!group || !(is_unified || strstr(line, ":cpu,") || strstr(line, "cpu:"))) continue;
        group[strcspn(group, "\n")] = 0;
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = 0;
            const char *folder = is_unified ? "" : "/cpu";
            int64_t quota = number_in_file(folder, group, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
            int64_t period = number_in_file(folder, group, is_unified ? "cpu.max" : "cpu.cfs_period_us", is_unified);
            if (quota && period && (quota + period - 1) / period < cores) cores = (quota + period - 1) / period;
        }
    }
    if (memberships) fclose(memberships);
    return cores < 1 ? 1 : cores;
}

static int32_t default_threads(void) {
    static const char *const variables[] = {"GRAPHC_NUM_THREADS", "OMP_NUM_THREADS"};
    int64_t threads = 0;
    for (int i = 0; i < 2 && !threads; i++) {
        const char *text = getenv(variables[i]);
        if (text) threads = take_number(&text);
    }
    if (!threads) threads = usable_cores();
    return threads < MOST_THREADS ? (int32_t)threads : MOST_THREADS;
}

typedef struct {
    char *start;
    void *block;
    size_t mapped; /* 0 for a block from the heap. */
} Memory;

static char *aligned_up(void *address, uintptr_t alignment) {
    return (char *)address + (-(uintptr_t)address & (alignment - 1));
}

/* Zeroed, aligned bytes. Large blocks ask for huge pages, without which kernels wait on the TLB. */
static bool allocate(Memory *memory, int64_t size) {
    if (size < HUGE_PAGE) {
        if (!(memory->block = calloc(1, (size_t)size + ALIGNMENT))) return false;
        memory->start = aligned_up(memory->block, ALIGNMENT);
        return true;
    }
    size_t mapped = (size_t)size + HUGE_PAGE;
    void *block = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return false;
    *memory = (Memory){aligned_up(block, HUGE_PAGE), block, mapped};
    madvise(memory->start, (size_t)size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return true;
}

static void release(Memory *memory) {
    if (memory->mapped) munmap(memory->block, memory->mapped);
    else free(memory->block);
    *memory = (Memory){0};
}
