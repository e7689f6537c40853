/* Reading MXNet's .params format from memory. docs/formats.md describes it. */

enum { MOST_AXES = 32, DTYPE_COUNT = 13 };

static const graphc_dtype MXNET_DTYPES[DTYPE_COUNT] = {
    {GRAPHC_FLOAT, 32, 1}, {GRAPHC_FLOAT, 64, 1}, {GRAPHC_FLOAT, 16, 1}, {GRAPHC_UINT, 8, 1}, {GRAPHC_INT, 32, 1},
    {GRAPHC_INT, 8, 1},    {GRAPHC_INT, 64, 1},   {GRAPHC_BOOL, 8, 1},   {GRAPHC_INT, 16, 1}, {GRAPHC_UINT, 16, 1},
    {GRAPHC_UINT, 32, 1},  {GRAPHC_UINT, 64, 1},  {4, 16, 1},
};

/* It points into the file. */
typedef struct {
    const char *name, *data;
    uint64_t name_size, size;
    uint32_t dtype, ndim, shape[MOST_AXES];
} Record;

typedef struct {
    const char *at;
    uint64_t left;
    bool is_damaged;
} Reader;

static const char *take(Reader *reader, uint64_t size) {
    if ((reader->is_damaged |= size > reader->left)) return NULL;
    reader->at += size, reader->left -= size;
    return reader->at - size;
}

static uint64_t take_integer(Reader *reader, size_t size) {
    uint64_t number = 0;
    const char *bytes = take(reader, size);
    if (bytes) memcpy(&number, bytes, size);
    return number;
}

static void take_record(Reader *reader, Record *record) {
    const uint64_t v1 = 0xF993FAC8, v3 = 0xF993FACA, first = take_integer(reader, 4);
    bool is_tagged = first >= v1 && first <= v3;
    if (is_tagged && first > v1) reader->is_damaged |= take_integer(reader, 4) != 0; /* It is sparse. */
    uint64_t ndim = is_tagged ? take_integer(reader, 4) : first;
    if (first == v3 ? ndim == UINT32_MAX : ndim == 0) return; /* It was saved before it had a shape. */
    if ((reader->is_damaged |= ndim > MOST_AXES)) return;
    int64_t count = 1;
    for (; record->ndim < ndim; record->ndim++) {
        uint64_t extent = take_integer(reader, is_tagged ? 8 : 4);
        reader->is_damaged |= extent > INT32_MAX;
        count = apply(MULTIPLY, count, record->shape[record->ndim] = (uint32_t)extent);
    }
    take(reader, 8); /* The device. */
    record->dtype = (uint32_t)take_integer(reader, 4);
    if ((reader->is_damaged |= record->dtype >= DTYPE_COUNT)) return;
    record->size = (uint64_t)apply(MULTIPLY, count, MXNET_DTYPES[record->dtype].bits / 8);
    record->data = take(reader, record->size);
}

/* The caller frees *records, also after a failure. */
static graphc_status read_records(const void *file, int size, Record **records, uint32_t *count, graphc_error *error) {
    Reader reader = {file, file && size > 0 ? (uint64_t)size : 0, false};
    bool has_magic = take_integer(&reader, 8) == 0x112 && take(&reader, 8);
    uint64_t claimed = take_integer(&reader, 8);
    reader.is_damaged |= !has_magic || claimed > reader.left / 4;
    *count = reader.is_damaged ? 0 : (uint32_t)claimed;
    if (!(*records = calloc(*count + 1, sizeof **records))) return fail(error, GRAPHC_NO_MEMORY, "Out of memory.");
    for (uint32_t i = 0; i < *count && !reader.is_damaged; i++) take_record(&reader, &(*records)[i]);
    uint64_t names = take_integer(&reader, 8);
    reader.is_damaged |= names && names != *count;
    for (uint32_t i = 0; i < names && !reader.is_damaged; i++)
        (*records)[i].name = take(&reader, (*records)[i].name_size = take_integer(&reader, 8));
    if (!reader.is_damaged) return GRAPHC_OK;
    return fail(error, GRAPHC_BAD_WEIGHTS, "These %d bytes are no whole .params file of dense arrays.", size);
}

static bool is_named(const Record *record, const char *name) {
    size_t tag =
        record->name_size > 4 && (!memcmp(record->name, "arg:", 4) || !memcmp(record->name, "aux:", 4)) ? 4 : 0;
    return record->name && record->name_size - tag == strlen(name) && !memcmp(record->name + tag, name, strlen(name));
}
