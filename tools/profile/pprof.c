/* pprof's profile.proto, compressed by gzip. Each place or line is one function and one location, with the
 * same id.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "tools/profile/write.h"
#include "trace/protobuf.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2,
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

struct writer {
    const struct profile *profile;
    struct buffer message;
    text_list strings;
    struct map string_numbers, mapping_numbers;
};

/* Numbers the keys from 0, in the order in which they come. */
static int64_t number_in(struct arena *arena, struct map *map, const char *key)
{
    const int64_t *known = map_get(map, key);
    int64_t number = known ? *known : (int64_t)map->count;
    if (!known)
        map_put(arena, map, key, arena_copy(arena, &number, sizeof number));
    return number;
}

static void add_string(struct writer *writer, uint32_t field, const char *text)
{
    int64_t number = number_in(writer->profile->arena, &writer->string_numbers, text);
    if ((size_t)number == writer->strings.count)
        vector_push(writer->profile->arena, &writer->strings, text);
    protobuf_number(&writer->message, field, number);
}

static void add_type(struct writer *writer, uint32_t field, const char *name, const char *unit)
{
    size_t start = protobuf_begin(&writer->message, field);
    add_string(writer, TYPE_NAME, name);
    add_string(writer, TYPE_UNIT, unit);
    protobuf_end(&writer->message, start);
}

static void add_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    const char *name = profile->is_time ? "cpu" : profile->event;
    const char *unit = profile->is_time ? "nanoseconds" : "count";
    if (profile->measure == MEASURE_WAITING)
        add_type(writer, PROFILE_SAMPLE_TYPE, "off_cpu", "microseconds");
    if (profile->measure == MEASURE_BYTES) {
        add_type(writer, PROFILE_SAMPLE_TYPE, "alloc_space", "bytes");
        add_type(writer, PROFILE_SAMPLE_TYPE, "inuse_space", "bytes");
    }
    if (profile->measure == MEASURE_SAMPLES)
        add_type(writer, PROFILE_SAMPLE_TYPE, "samples",
                 profile->decimals ? arena_printf(profile->arena, "e-%d", profile->decimals) : "count");
    if (profile->period) {
        add_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
        add_type(writer, PROFILE_PERIOD_TYPE, name, unit);
        protobuf_number(&writer->message, PROFILE_PERIOD, (int64_t)profile->period);
    }
    protobuf_number(&writer->message, PROFILE_TIME, profile->start);
    protobuf_number(&writer->message, PROFILE_DURATION, profile->elapsed);
    add_string(writer, PROFILE_COMMENT, profile->title);
    for (enum shortfall kind = 0; kind < SHORT_KINDS; kind++)
        if (profile->shortfalls[kind])
            add_string(writer, PROFILE_COMMENT, profile_shortfall(profile, kind));
}

/* A mapping that has its functions keeps pprof from looking for the file. */
static int64_t mapping_of(struct writer *writer, const char *file)
{
    size_t known = writer->mapping_numbers.count;
    int64_t id = 1 + number_in(writer->profile->arena, &writer->mapping_numbers, file);
    if (writer->mapping_numbers.count == known)
        return id;
    size_t start = protobuf_begin(&writer->message, PROFILE_MAPPING);
    protobuf_number(&writer->message, MAPPING_ID, id);
    add_string(writer, MAPPING_FILE, file);
    protobuf_number(&writer->message, MAPPING_HAS_FUNCTIONS, true);
    protobuf_end(&writer->message, start);
    return id;
}

static void add_place(struct writer *writer, const struct place *place)
{
    struct buffer *message = &writer->message;
    int64_t id = (int64_t)place->number + 1;
    int64_t mapping = mapping_of(writer, place->file);
    size_t start = protobuf_begin(message, PROFILE_FUNCTION);
    protobuf_number(message, FUNCTION_ID, id);
    add_string(writer, FUNCTION_NAME, place->name);
    add_string(writer, FUNCTION_FILE, place->source);
    protobuf_end(message, start);

    start = protobuf_begin(message, PROFILE_LOCATION);
    protobuf_number(message, LOCATION_ID, id);
    protobuf_number(message, LOCATION_MAPPING, mapping);
    size_t line = protobuf_begin(message, LOCATION_LINE);
    protobuf_number(message, LINE_FUNCTION, id);
    protobuf_number(message, LINE_NUMBER, place->line);
    protobuf_end(message, line);
    protobuf_end(message, start);
}

static void add_sample(struct writer *writer, const struct stack *stack)
{
    struct buffer *message = &writer->message;
    size_t start = protobuf_begin(message, PROFILE_SAMPLE);
    bool has_bytes = writer->profile->measure == MEASURE_BYTES;
    bool is_held = has_bytes && stack_is_held(stack);
    for (size_t i = stack->frames.count - is_held; i-- > 0;)
        protobuf_number(message, SAMPLE_LOCATION, (int64_t)stack->frames.items[i]->number + 1);
    protobuf_number(message, SAMPLE_VALUE, (int64_t)stack->samples);
    if (has_bytes)
        protobuf_number(message, SAMPLE_VALUE, is_held ? (int64_t)stack->samples : 0);
    if (writer->profile->period)
        protobuf_number(message, SAMPLE_VALUE, (int64_t)(stack->samples * writer->profile->period));
    protobuf_end(message, start);
}

static void *allocate(void *unused, unsigned count, unsigned size)
{
    (void)unused;
    return memory_resize(NULL, (size_t)count * size);
}

static void add_compressed(const struct buffer *plain, struct buffer *out)
{
    enum {
        GZIP_WINDOW = 16 + MAX_WBITS,
        PIECE = 1 << 16,
    };
    z_stream stream = {.zalloc = allocate, .next_in = (const Bytef *)plain->bytes};
    deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
    for (int outcome = Z_OK; outcome == Z_OK;) {
        Bytef piece[PIECE];
        size_t left = plain->length - stream.total_in;
        stream.avail_in = left < PIECE ? (uInt)left : PIECE;
        stream.next_out = piece;
        stream.avail_out = PIECE;
        outcome = deflate(&stream, left <= PIECE ? Z_FINISH : Z_NO_FLUSH);
        buffer_append(out, piece, PIECE - stream.avail_out);
    }
    deflateEnd(&stream);
}

void profile_write_pprof(const struct profile *profile, struct buffer *out)
{
    struct writer writer = {.profile = profile};
    const call_path *places = profile->keeps_lines ? &profile->lines : &profile->places;
    const struct stack_set *stacks = profile->keeps_lines ? &profile->exact_stacks : &profile->stacks;
    /* The table of strings must start with the empty one. */
    number_in(profile->arena, &writer.string_numbers, "");
    vector_push(profile->arena, &writer.strings, "");
    add_header(&writer);
    /* pprof takes the first mapping for the program, which is where a whole stack starts. */
    const struct stack *heaviest = NULL;
    vector_each(stack, &profile->stacks.list)
        heaviest = heaviest && heaviest->samples >= (*stack)->samples ? heaviest : *stack;
    for (size_t i = 0; heaviest && i < heaviest->frames.count; i++)
        if (*heaviest->frames.items[i]->file)
            mapping_of(&writer, heaviest->frames.items[i]->file);
    vector_each(place, places)
        add_place(&writer, *place);
    vector_each(stack, &stacks->list)
        add_sample(&writer, *stack);
    vector_each(text, &writer.strings)
        protobuf_text(&writer.message, PROFILE_STRING, *text);
    add_compressed(&writer.message, out);
    buffer_free(&writer.message);
}
