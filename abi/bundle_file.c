/* The bundle's file, which docs/bundle.md describes. */
#include "abi/bundle.h"

#include <string.h>
#include <zlib.h>

#include "abi/checksum.h"

static const char MAGIC[8] = "\177TSCRIPT";
static const char INCONSISTENT[] = "the bundle is damaged: its contents are inconsistent";

enum {
    FIRST_VERSION_WITH_RECIPE = 3
};

struct file_head {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* CRC-32 of the body */
    uint64_t body_size;
};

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
    attachment_code(codec, &probe->attachment);
    code_number(codec, &probe->runtime);
    code_text(codec, &probe->point);
    code_number(codec, &probe->location);
    code_number(codec, &probe->origin);
    code_number(codec, &probe->optional);
    code_number(codec, &probe->from_wildcard);
    code_text(codec, &probe->handler);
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
    code_number(codec, &global->kind);
    code_number(codec, &global->offset);
    code_number(codec, &global->is_in_programs);
}

static void code_metric(struct codec *codec, struct bundle_metric *metric)
{
    code_text(codec, &metric->name);
    code_text(codec, &metric->global);
    code_number(codec, &metric->kind);
    code_number(codec, &metric->is_float);
    code_list(codec, &metric->labels, code_text);
    code_number(codec, &metric->string_labels);
    code_number(codec, &metric->float_labels);
}

/* No version may change this. */
static void code_recipe(struct codec *codec, struct bundle_recipe *recipe)
{
    code_text(codec, &recipe->name);
    code_bytes(codec, &recipe->script);
    code_list(codec, &recipe->options, code_text);
}

static void code_bundle(struct codec *codec, struct bundle *bundle)
{
    code_text(codec, &bundle->machine);
    code_number(codec, &bundle->runtime);
    code_number(codec, &bundle->program_runtime);
    code_number(codec, &bundle->maps_runtime);
    code_number(codec, &bundle->needs);
    code_number(codec, &bundle->region_size);
    code_number(codec, &bundle->static_size);
    code_number(codec, &bundle->worker_size);
    code_number(codec, &bundle->lock_count);
    code_number(codec, &bundle->string_limit);
    code_number(codec, &bundle->ring_growth);
    code_number(codec, &bundle->skip_limit);
    code_number(codec, &bundle->user_maps);
    code_number(codec, &bundle->call_sites);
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
    code_list(codec, &bundle->metrics, code_metric);
    code_list(codec, &bundle->locations, code_text);
}

static uint32_t checksum(const char *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, (const Bytef *)bytes, size);
}

void bundle_encode(const struct bundle *bundle, struct buffer *file)
{
    struct buffer body = {0};
    struct bundle copy = *bundle;
    struct codec codec = {.output = &body};
    code_recipe(&codec, &copy.recipe);
    code_number(&codec, &(uint64_t){ABI_CHECKSUM});
    code_bundle(&codec, &copy);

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
    if (bundle->ring_growth > MAX_RING_GROWTH || bundle->user_maps >= bundle->static_size ||
        bundle->call_sites >= bundle->static_size)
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

static bool bundle_is_sound(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe->location >= bundle->locations.count || probe->runtime > RUNTIME_CONTROLLER)
            return false;
    vector_each(format, &bundle->formats)
        vector_each(directive, &format->directives)
            if (directive->buckets.count < 0 || directive->buckets.count > MAX_BUCKETS)
                return false;
    vector_each(metric, &bundle->metrics)
        if (metric->kind >= METRIC_KINDS || metric->labels.count > 64)
            return false;
    if ((bundle_is_split(bundle) && bundle->program_runtime != RUNTIME_USER) ||
        (bundle->maps_runtime != bundle->runtime && bundle->maps_runtime != bundle->program_runtime))
        return false;
    return bundle->runtime < RUNTIME_KINDS && layout_is_sound(bundle) && image_is_sound(&bundle->control) &&
           image_is_sound(&bundle->agent) && image_is_sound(&bundle->kernel.image);
}

static bool refuse_version(uint32_t version, struct problem *problem)
{
    return problem_set(problem,
                       "the bundle has format version %u, and this tscript reads version %d; "
                       "compile the script again with 'tscript -p4'",
                       version, BUNDLE_VERSION);
}

/* Reads the part that every version has, and leaves the codec at the rest. */
static bool read_start(struct codec *codec, struct file_head *head, struct bundle_recipe *recipe,
                       struct problem *problem)
{
    if (!bundle_has_magic(codec->input, codec->left))
        return problem_set(problem, "not a tscript bundle; 'tscript -p4 SCRIPT' makes one");
    if (codec->left < sizeof *head)
        return problem_set(problem, "the bundle is damaged: it is cut short");
    memcpy(head, codec->input, sizeof *head);
    codec->input += sizeof *head;
    codec->left -= sizeof *head;
    if (head->version < FIRST_VERSION_WITH_RECIPE)
        return refuse_version(head->version, problem);
    if (head->body_size != codec->left)
        return problem_set(problem, "the bundle is damaged: %s",
                           head->body_size > codec->left ? "it is cut short" : "it has bytes after its end");
    if (head->checksum != checksum(codec->input, codec->left))
        return problem_set(problem, "the bundle is damaged: its checksum is wrong");
    code_recipe(codec, recipe);
    return !codec->damaged || problem_set(problem, "%s", INCONSISTENT);
}

static bool is_current(struct codec *codec, const struct file_head *head, struct problem *problem)
{
    uint64_t abi;
    if (head->version != BUNDLE_VERSION)
        return refuse_version(head->version, problem);
    code_number(codec, &abi);
    return abi == ABI_CHECKSUM || problem_set(problem, "the bundle is from another build of tscript; compile "
                                                       "the script again with 'tscript -p4'");
}

bool bundle_read_recipe(struct arena *arena, const char *bytes, size_t size, struct bundle_recipe *recipe,
                        bool *is_outdated)
{
    struct codec codec = {.arena = arena, .input = bytes, .left = size};
    struct file_head head;
    struct problem ignored;
    *recipe = (struct bundle_recipe){0};
    bool ok = read_start(&codec, &head, recipe, &ignored);
    *is_outdated = ok && !is_current(&codec, &head, &ignored);
    return ok;
}

bool bundle_decode(struct arena *arena, const char *bytes, size_t size, struct bundle *bundle,
                   struct problem *problem)
{
    struct codec codec = {.arena = arena, .input = bytes, .left = size};
    struct file_head head;
    *bundle = (struct bundle){0};
    if (!read_start(&codec, &head, &bundle->recipe, problem) || !is_current(&codec, &head, problem))
        return false;
    code_bundle(&codec, bundle);
    return (!codec.damaged && !codec.left && bundle_is_sound(bundle)) ||
           problem_set(problem, "%s", INCONSISTENT);
}
