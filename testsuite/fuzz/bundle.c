/* libFuzzer's entry to the reader of bundles, and to the code that interprets what it accepts. A bundle's
 * machine code is trusted, and is not run here. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "runtime/control/output.h"
#include "support/report.h"
#include "testsuite/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);

/* The offsets are those of docs/bundle.md. */
enum {
    CHECKSUM_AT = 12,
    BODY_SIZE_AT = 16,
    BODY_AT = 24,
    KEPT_CODE = 128,
    RECORD_WORDS = RECORD_HEAD_WORDS + MAX_BUCKETS + 8,
};

/* Otherwise no changed file would get past its checksum. */
static void mend_head(uint8_t *data, size_t size)
{
    if (size < BODY_AT)
        return;
    uint64_t body_size = size - BODY_AT;
    uint32_t checksum = (uint32_t)crc32_z(0, data + BODY_AT, body_size);
    memcpy(data + CHECKSUM_AT, &checksum, sizeof checksum);
    memcpy(data + BODY_SIZE_AT, &body_size, sizeof body_size);
}

static void shorten(struct bundle_image *image)
{
    image->code.size = image->code.size < KEPT_CODE ? image->code.size : KEPT_CODE;
    image->symbols.count = image->symbols.count != 0;
    vector_each(symbol, &image->symbols)
        symbol->offset = 0;
}

/* A real bundle is nearly all code, where changes would be wasted. */
static size_t drop_code(uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct buffer file = {0};
    struct bundle bundle;
    if (bundle_decode(&arena, (const char *)data, size, &bundle, &(struct problem){0}) &&
        bundle.control.code.size > KEPT_CODE) {
        shorten(&bundle.control);
        shorten(&bundle.agent);
        shorten(&bundle.kernel.image);
        bundle.kernel.constants.size = 0;
        bundle_encode(&bundle, &file);
    }
    if (file.length && file.length < size)
        memcpy(data, file.bytes, size = file.length);
    buffer_free(&file);
    arena_free(&arena);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed)
{
    size = LLVMFuzzerMutate(data, drop_code(data, size), limit);
    if (seed % 32)
        mend_head(data, size);
    return size;
}

static void check_round_trip(struct arena *arena, const struct bundle *bundle)
{
    struct buffer first = {0};
    struct buffer second = {0};
    struct bundle again;
    bundle_encode(bundle, &first);
    REQUIRE(bundle_decode(arena, first.bytes, first.length, &again, &(struct problem){0}));
    bundle_encode(&again, &second);
    REQUIRE(first.length == second.length && memcmp(first.bytes, second.bytes, first.length) == 0);
    buffer_free(&first);
    buffer_free(&second);
}

/* The bundle's code stands in for the values that its handlers would write. */
static void print_each_format(const struct bundle *bundle, bool as_json)
{
    uint64_t words[RECORD_WORDS] = {0};
    const struct bundle_bytes *values = &bundle->control.code;
    memcpy(words + RECORD_HEAD_WORDS, values->bytes, values->size < KEPT_CODE ? values->size : KEPT_CODE);
    struct run_options options = {.output = open("/dev/null", O_WRONLY), .writes_json = as_json};
    struct output output;
    output_open(&output, bundle, &options);
    for (size_t i = 0; i < bundle->formats.count; i++) {
        struct record head = {.words = RECORD_WORDS, .format = (uint32_t)(FORMAT_FIRST_OWN + i)};
        memcpy(words, &head, sizeof head);
        output_record(&output, words, RECORD_WORDS);
    }
    output_finish(&output);
    output_close(&output);
    close(options.output);
}

static void check_probe(const struct bundle *bundle, size_t number)
{
    const struct bundle_probe *probe = &bundle->probes.items[number];
    const struct attachment *attachment = &probe->attachment;
    const char *file = attachment_program_file(attachment);
    REQUIRE(!file == !probe_kind_is_in_program(attachment->kind));
    output_script_error(bundle, number, probe->location, file ? file : probe->point);
    /* The controller adds these to the time, and a timer is never due before its last turn. */
    if (attachment->kind == PROBE_TIMER)
        REQUIRE(attachment->timer.period < INT64_MAX / 4 &&
                attachment->timer.jitter <= attachment->timer.period);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct problem problem = {0};
    struct bundle bundle;
    if (bundle_decode(&arena, (const char *)data, size, &bundle, &problem)) {
        REQUIRE(*runtime_name(bundle.runtime));
        check_round_trip(&arena, &bundle);
        print_each_format(&bundle, false);
        print_each_format(&bundle, true);
        for (size_t i = 0; i < bundle.probes.count; i++)
            check_probe(&bundle, i);
    } else {
        REQUIRE(*problem.text);
    }
    arena_free(&arena);
    return 0;
}
