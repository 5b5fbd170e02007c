/* The bundle file. One description of the fields serves both to write and to read them. */
#include "abi/bundle.h"

#include <string.h>
#include <zlib.h>

static const char MAGIC[8] = "\177TSCRIPT";

struct file_head {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* CRC-32 of the body */
    uint64_t body_size;
};

/* Writes to `output` if there is one, and otherwise reads from `input`. */
struct codec {
    struct buffer *output;
    struct arena *arena;
    const char *input;
    size_t left;
    bool damaged;
};

static const char *take(struct codec *codec, uint64_t size)
{
    if (codec->damaged || size > codec->left) {
        codec->damaged = true;
        return NULL;
    }
    codec->input += size;
    codec->left -= size;
    return codec->input - size;
}

static void code_number(struct codec *codec, uint64_t *number)
{
    if (codec->output) {
        buffer_append(codec->output, number, sizeof *number);
        return;
    }
    const char *bytes = take(codec, sizeof *number);
    *number = 0;
    if (bytes)
        memcpy(number, bytes, sizeof *number);
}

static void code_signed(struct codec *codec, int64_t *number)
{
    code_number(codec, (uint64_t *)number);
}

static void code_bytes(struct codec *codec, struct bundle_bytes *run)
{
    code_number(codec, &run->size);
    if (codec->output) {
        buffer_append(codec->output, run->bytes, run->size);
        return;
    }
    const char *bytes = take(codec, run->size);
    if (!bytes)
        run->size = 0;
    run->bytes = arena_text(codec->arena, bytes, run->size);
}

static void code_text(struct codec *codec, const char **text)
{
    struct bundle_bytes run = {*text, *text ? strlen(*text) : 0};
    code_bytes(codec, &run);
    if (!codec->output)
        *text = run.bytes;
}

/* Returns the items to code next, newly allocated when reading. */
static void *code_count(struct codec *codec, void *items, size_t *count, size_t item_size)
{
    code_number(codec, count);
    if (codec->output)
        return items;
    if (*count > codec->left / sizeof(uint64_t)) {
        codec->damaged = true;
        *count = 0;
    }
    return arena_alloc(codec->arena, *count * item_size);
}

#define code_list(codec, list, code_item)                                                                   \
    do {                                                                                                    \
        (list)->items = (__typeof__((list)->items))code_count(codec, (void *)(list)->items, &(list)->count, \
                                                              sizeof(__typeof__(*(list)->items)));          \
        vector_each(item, list)                                                                             \
            code_item(codec, item);                                                                         \
    } while (0)

static void code_symbol(struct codec *codec, struct bundle_symbol *symbol)
{
    code_text(codec, &symbol->name);
    code_number(codec, &symbol->offset);
}

static void code_image(struct codec *codec, struct bundle_image *image)
{
    code_bytes(codec, &image->code);
    code_list(codec, &image->symbols, code_symbol);
    code_number(codec, &image->scratch_size);
    code_number(codec, &image->stack_size);
}

static void code_probe(struct codec *codec, struct bundle_probe *probe)
{
    code_number(codec, &probe->attachment.kind);
    code_signed(codec, &probe->attachment.number);
    code_signed(codec, &probe->attachment.jitter);
    code_text(codec, &probe->attachment.file);
    code_text(codec, &probe->attachment.group);
    code_text(codec, &probe->attachment.name);
    code_number(codec, &probe->attachment.operands);
    code_text(codec, &probe->point);
    code_number(codec, &probe->location);
    code_number(codec, &probe->origin);
    code_number(codec, &probe->optional);
    code_number(codec, &probe->from_wildcard);
    code_text(codec, &probe->handler);
    code_text(codec, &probe->attachment.library);
    code_bytes(codec, &probe->attachment.detail);
    code_list(codec, &probe->attachment.preferred, code_text);
}

static void code_directive(struct codec *codec, struct directive *directive)
{
    code_text(codec, &directive->prefix);
    code_number(codec, &directive->style);
    code_signed(codec, &directive->width);
    code_signed(codec, &directive->precision);
    code_signed(codec, &directive->buckets.count);
    code_signed(codec, &directive->buckets.low);
    code_signed(codec, &directive->buckets.step);
}

static void code_format(struct codec *codec, struct bundle_format *format)
{
    code_list(codec, &format->directives, code_directive);
    code_text(codec, &format->global);
    code_number(codec, &format->key_count);
}

static void code_global(struct codec *codec, struct bundle_global *global)
{
    code_text(codec, &global->name);
    code_number(codec, &global->is_string);
    code_number(codec, &global->offset);
}

static void code_section(struct codec *codec, struct bundle_section *section)
{
    code_text(codec, &section->name);
    code_bytes(codec, &section->content);
}

static void code_bundle(struct codec *codec, struct bundle *bundle)
{
    code_number(codec, &bundle->runtime);
    code_number(codec, &bundle->needs);
    code_number(codec, &bundle->region_size);
    code_number(codec, &bundle->static_size);
    code_number(codec, &bundle->worker_size);
    code_number(codec, &bundle->lock_count);
    code_number(codec, &bundle->string_limit);
    code_number(codec, &bundle->skip_limit);
    code_image(codec, &bundle->control);
    code_image(codec, &bundle->agent);
    code_text(codec, &bundle->kernel.release);
    code_number(codec, &bundle->kernel.checksum);
    code_text(codec, &bundle->kernel.module_name);
    code_image(codec, &bundle->kernel.image);
    code_bytes(codec, &bundle->kernel.constants);
    code_number(codec, &bundle->kernel.constants_offset);
    code_list(codec, &bundle->probes, code_probe);
    code_list(codec, &bundle->formats, code_format);
    code_list(codec, &bundle->globals, code_global);
    code_list(codec, &bundle->locations, code_text);
    code_list(codec, &bundle->sections, code_section);
    code_number(codec, &bundle->ring_growth);
}

static uint32_t checksum(const char *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, (const Bytef *)bytes, size);
}

void bundle_encode(const struct bundle *bundle, struct buffer *file)
{
    struct buffer body = {0};
    struct bundle copy = *bundle;
    code_bundle(&(struct codec){.output = &body}, &copy);

    struct file_head head = {
        .version = BUNDLE_VERSION, .checksum = checksum(body.bytes, body.length), .body_size = body.length};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    buffer_append(file, &head, sizeof head);
    buffer_append(file, body.bytes, body.length);
    buffer_free(&body);
}

bool bundle_has_magic(const char *bytes, size_t size)
{
    return size >= sizeof MAGIC && memcmp(bytes, MAGIC, sizeof MAGIC) == 0;
}

static bool image_is_sound(const struct bundle_image *image)
{
    vector_each(symbol, &image->symbols)
        if (symbol->offset > image->code.size)
            return false;
    return image->scratch_size <= UINT32_MAX && image->stack_size <= UINT32_MAX;
}

static bool layout_is_sound(const struct bundle *bundle)
{
    uint64_t size = bundle->region_size;
    if (size == 0 || size > UINT64_C(1) << 32 || (size & (size - 1)) || bundle->static_size > size)
        return false;
    if (bundle->ring_growth > MAX_RING_GROWTH)
        return false;
    vector_each(global, &bundle->globals)
        if (global->offset >= bundle->static_size)
            return false;
    return bundle->lock_count < size &&
           LOCKS_OFFSET + bundle->lock_count * LOCK_BYTES <= bundle->static_size &&
           bundle->worker_size >= sizeof(struct worker) && bundle->worker_size < size &&
           bundle->string_limit < REGION_SLACK / 2 && bundle->kernel.constants_offset < size &&
           bundle->kernel.constants.size <= size - bundle->kernel.constants_offset;
}

/* The controller adds a period and its jitter to the time. */
static bool timer_is_sound(const struct attachment *timer)
{
    return timer->number > 0 && timer->number < INT64_MAX / 4 && timer->jitter >= 0 &&
           timer->jitter <= timer->number;
}

static bool bundle_is_sound(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes) {
        const struct attachment *attachment = &probe->attachment;
        if (attachment->kind >= PROBE_KINDS || probe->location >= bundle->locations.count ||
            (attachment->kind == PROBE_TIMER && !timer_is_sound(attachment)))
            return false;
    }
    vector_each(format, &bundle->formats)
        vector_each(directive, &format->directives)
            if (directive->buckets.count < 0 || directive->buckets.count > MAX_BUCKETS)
                return false;
    return bundle->runtime < RUNTIME_KINDS && layout_is_sound(bundle) && image_is_sound(&bundle->control) &&
           image_is_sound(&bundle->agent) && image_is_sound(&bundle->kernel.image);
}

bool bundle_decode(struct arena *arena, const char *bytes, size_t size, struct bundle *bundle,
                   struct problem *problem)
{
    struct file_head head;
    if (!bundle_has_magic(bytes, size))
        return problem_set(problem, "not a tscript bundle; 'tscript -p4 SCRIPT' makes one");
    if (size < sizeof head)
        return problem_set(problem, "the bundle is damaged: it is cut short");
    memcpy(&head, bytes, sizeof head);
    if (head.version != BUNDLE_VERSION)
        return problem_set(problem,
                           "the bundle has format version %u, and this tscript reads version %d; "
                           "compile the script again with 'tscript -p4'",
                           head.version, BUNDLE_VERSION);

    struct codec codec = {.arena = arena, .input = bytes + sizeof head, .left = size - sizeof head};
    if (head.body_size != codec.left)
        return problem_set(problem, "the bundle is damaged: %s",
                           head.body_size > codec.left ? "it is cut short" : "it has bytes after its end");
    if (head.checksum != checksum(codec.input, codec.left))
        return problem_set(problem, "the bundle is damaged: its checksum is wrong");
    *bundle = (struct bundle){0};
    code_bundle(&codec, bundle);
    if (codec.damaged || codec.left || !bundle_is_sound(bundle))
        return problem_set(problem, "the bundle is damaged: its contents are inconsistent");
    return true;
}
