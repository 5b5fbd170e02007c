/* libFuzzer's entry to the readers of Python's and Ruby's frames. An input is a `struct choices`, and then
 * the interpreter's memory. That repeats through the address space, so that most words point to something. */
#include <sanitizer/asan_interface.h>
#include <string.h>

#include "runtime/core/builtins.h"
#include "runtime/core/stacks/script_frames.h"
#include "testsuite/fuzz/fuzz.h"

enum {
    REGION_BYTES = 1 << 20,
    LAYOUT_FIELDS = sizeof(struct interpreter_layout) / sizeof(uint32_t),
    CONSTANTS_BYTES = 64,
    UNMAPPED_BYTES = 256, /* at the lowest addresses, where Ruby's constants are said to be */
    MOST_FRAMES = 20,
    MOST_READS = 3000,
    THREAD_POINTER = 0x1000,
};

struct choices {
    uint8_t version;
    uint8_t string_limit; /* as a power of two */
    uint8_t layout[LAYOUT_FIELDS];
};

/* To the core they are constant. */
struct core_settings chosen_settings __asm__("core_settings");
static _Alignas(CACHE_LINE_BYTES) char region[REGION_BYTES];
static const uint8_t *memory;
static size_t memory_size, reads_left;

char *platform_region(void)
{
    return region;
}

bool platform_catch_up(void)
{
    return true;
}

uint64_t platform_thread_pointer(struct context *context)
{
    (void)context;
    return THREAD_POINTER;
}

bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size)
{
    (void)context, (void)space;
    if (address < UNMAPPED_BYTES || (int64_t)address < 0 || !reads_left)
        return false;
    reads_left--;
    for (uint64_t i = 0; i < size; i++)
        ((uint8_t *)into)[i] = memory[(address + i) % memory_size];
    return true;
}

/* A frame that cannot be read is left out, and is no error. */
void error_raise(struct context *context, enum failure failure, const char *text)
{
    (void)context, (void)failure, (void)text;
    abort();
}

static offset_t place_layout(const struct choices *choices)
{
    static const uint32_t VERSIONS[] = {309, 310, 311, 312, 207, 302, 304, 400};
    enum {
        PYTHONS = 4
    };
    uint32_t fields[LAYOUT_FIELDS];
    for (size_t i = 0; i < LAYOUT_FIELDS; i++)
        fields[i] = choices->layout[i];
    offset_t offset = pool_take(sizeof fields);
    struct interpreter_layout *layout = memcpy(region_at(offset), fields, sizeof fields);
    size_t version = choices->version % (sizeof VERSIONS / sizeof *VERSIONS);
    layout->kind = version < PYTHONS ? FRAME_PYTHON : FRAME_RUBY;
    layout->version = VERSIONS[version];
    if (layout->kind == FRAME_RUBY) {
        layout->ruby.constants_size = CONSTANTS_BYTES;
        layout->ruby.constants_copy = (uint32_t)pool_take(CONSTANTS_BYTES + CACHE_LINE_BYTES);
        ASAN_POISON_MEMORY_REGION(region + layout->ruby.constants_copy + CONSTANTS_BYTES, CACHE_LINE_BYTES);
    }
    return offset;
}

static struct context *start_run(const struct choices *choices)
{
    ASAN_UNPOISON_MEMORY_REGION(region, sizeof region);
    memset(region, 0, sizeof region);
    chosen_settings = (struct core_settings){.region_mask = REGION_BYTES - 1,
                                             .string_limit = UINT64_C(1) << choices->string_limit % 9};
    region_header()->pool_next = (sizeof(struct region_header) / CACHE_LINE_BYTES + 1) * CACHE_LINE_BYTES;
    chosen_settings.user_maps = pool_take(sizeof(struct user_maps));
    user_maps()->script_frames = pool_take(sizeof(struct script_frames));
    reads_left = MOST_READS;
    return calloc(1,
                  CONTEXT_BYTES + (SCRATCH_MESSAGE + 1) * scratch_string_size(chosen_settings.string_limit));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct choices choices;
    if (size <= sizeof choices)
        return 0;
    memcpy(&choices, data, sizeof choices);
    memory = data + sizeof choices;
    memory_size = size - sizeof choices;
    struct context *context = start_run(&choices);
    struct script_walk walk = {.layout = place_layout(&choices), .start = UNMAPPED_BYTES / 2};
    bool is_python = interpreter_of(&walk)->kind == FRAME_PYTHON;
    (is_python ? python_start : ruby_start)(context, &walk);
    if (is_python)
        python_anchor(context, &walk);
    for (size_t i = 0; walk.frame && i < MOST_FRAMES; i++) {
        offset_t offset = (is_python ? python_take : ruby_take)(context, &walk);
        if (offset <= FRAME_UNSEEN)
            continue;
        const struct script_frame *frame = region_at(offset);
        REQUIRE(frame->name_length <= chosen_settings.string_limit &&
                !((const char *)(frame + 1))[frame->name_length]);
    }
    free(context);
    return 0;
}
