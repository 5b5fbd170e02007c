#include "runtime/programs/programs.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "runtime/programs/advice.h"
#include "runtime/programs/interpreter.h"
#include "runtime/programs/lttng/lttng.h"
#include "runtime/programs/python/greenlet.h"
#include "support/system/embedded.h"
#include "support/system/page.h"

#define ADAPTER_PREFIX "tscript-adapter-"

static const struct interpreter *const INTERPRETERS[] = {&ruby_interpreter, &python_interpreter};

/* The build makes this table. Each file is named after its provider. */
extern const struct embedded_file embedded_adapters[];

/* The name has a checksum, so that an adapter that another release left in a process is not taken for ours.
 */
static struct elf_file *open_image(const struct embedded_file *adapter)
{
    struct arena arena = {0};
    struct problem ignored;
    const char *name = arena_printf(&arena, ADAPTER_PREFIX "%s-%08lx", adapter->name,
                                    crc32_z(0, (const uint8_t *)adapter->bytes, adapter->size));
    struct elf_file *image = elf_file_open_bytes(name, adapter->bytes, adapter->size, &ignored);
    arena_free(&arena);
    return image;
}

static void close_image(void *image)
{
    elf_file_close(image);
}

/* It is closed with the file that it adapts. */
static struct elf_file *image_for(struct elf_file *file, const char *name)
{
    const struct embedded_file *adapter = embedded_adapters;
    while (strcmp(adapter->name, name) != 0)
        adapter++;
    struct elf_file *image = open_image(adapter);
    arena_adopt(&file->arena, image, close_image);
    return image;
}

bool programs_is_adapter(const char *mapping_path)
{
    return fnmatch("/memfd:" ADAPTER_PREFIX "* (deleted)", mapping_path, 0) == 0;
}

const char *programs_mapping_path(struct arena *arena, const struct elf_file *image)
{
    return arena_printf(arena, "/memfd:%s (deleted)", image->path);
}

struct elf_file *programs_open_adapter(const char *mapping_path)
{
    for (const struct embedded_file *adapter = embedded_adapters; adapter->name; adapter++) {
        struct elf_file *image = open_image(adapter);
        if (strcmp(programs_mapping_path(&image->arena, image), mapping_path) == 0)
            return image;
        elf_file_close(image);
    }
    return NULL;
}

static bool samples_heap(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe->attachment.kind == PROBE_MARKER &&
            strcmp(probe->attachment.marker.pattern.provider, heap_interpreter.provider) == 0 &&
            strcmp(probe->attachment.marker.pattern.name, heap_interpreter.markers[0]) == 0)
            return true;
    return false;
}

static const struct interpreter *identify(const struct elf_file *file, const struct bundle *bundle,
                                          uint32_t *version)
{
    if (bundle && samples_heap(bundle) && (*version = heap_interpreter.version_of(file)))
        return &heap_interpreter;
    for (size_t i = 0; i < COUNT_OF(INTERPRETERS); i++)
        if ((*version = INTERPRETERS[i]->version_of(file)))
            return INTERPRETERS[i];
    return NULL;
}

/* Returns the name of one that is required and missing, or NULL. */
static const char *find_imports(struct elf_file *file, const struct interpreter *interpreter,
                                address_list *imports)
{
    for (size_t i = 0; i < interpreter->import_count; i++) {
        const struct import *import = &interpreter->imports[i];
        uint64_t address = import->kind == IMPORT_BORROWED ? elf_file_import_slot(file, import->name)
                                                           : elf_file_export(file, import->name);
        if (!address && import->kind == IMPORT_REQUIRED)
            return import->name;
        vector_push(&file->arena, imports, address);
    }
    return NULL;
}

static bool has_own_marker(const struct elf_file *file, const struct marker *wanted)
{
    vector_each(marker, &file->markers)
        if (!marker->adapter && strcmp(marker->provider, wanted->provider) == 0 &&
            strcmp(marker->name, wanted->name) == 0)
            return true;
    return false;
}

void programs_supply(struct elf_file *file, const struct bundle *bundle)
{
    if (bundle)
        greenlet_supply(file, bundle);
    uint32_t version;
    const struct interpreter *interpreter = identify(file, bundle, &version);
    /* A file has only one adapter. */
    if (!interpreter)
        lttng_supply(file, image_for);
    if (!interpreter || version < interpreter->oldest_version ||
        find_imports(file, interpreter, &(address_list){0}))
        return;
    size_t kept = 0;
    vector_each(marker, &file->markers)
        if (!interpreter->miscounts || strcmp(marker->provider, interpreter->provider) != 0 ||
            !interpreter->miscounts(version, marker->name))
            file->markers.items[kept++] = *marker;
    file->markers.count = kept;
    struct elf_file *image = image_for(file, interpreter->provider);
    vector_each(marker, &image->markers) {
        if (strcmp(marker->provider, interpreter->provider) != 0 || has_own_marker(file, marker))
            continue;
        vector_push(&file->arena, &file->markers, *marker);
        vector_last(&file->markers).adapter = image;
    }
}

bool survey_uses_own(const struct survey *survey, const char *glob)
{
    vector_each(match, survey->matches)
        if (!match->marker->adapter && strcmp(match->marker->provider, survey->interpreter->provider) == 0 &&
            fnmatch(glob, match->marker->name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

void survey_add_purpose(struct survey *survey, const char *purpose)
{
    vector_push(&survey->file->arena, &survey->needs->purposes, purpose);
}

struct entry_hook *survey_try_hook(struct survey *survey, const char *function, const char *handler)
{
    struct arena *arena = &survey->file->arena;
    struct adaptation *adapter = &survey->needs->adapter;
    uint64_t address = elf_file_export(survey->file, function);
    if (!address)
        return NULL;
    if (!adapter->image)
        adapter->image = image_for(survey->file, survey->interpreter->provider);
    uint64_t gate = elf_file_symbol(adapter->image, arena_printf(arena, "%s_is_due", handler));
    vector_push(
        arena, &adapter->hooks,
        (struct entry_hook){function, address, elf_file_symbol(adapter->image, handler), gate, false, {0}});
    return &vector_last(&adapter->hooks);
}

struct entry_hook *survey_hook(struct survey *survey, const char *function, const char *handler)
{
    struct entry_hook *hook = survey_try_hook(survey, function, handler);
    survey->missing = hook || survey->missing ? survey->missing : function;
    return hook;
}

static void request_markers(struct survey *survey, const struct bundle *bundle)
{
    const struct interpreter *interpreter = survey->interpreter;
    struct adaptation *adapter = &survey->needs->adapter;
    vector_each(match, survey->matches) {
        for (size_t i = 0; match->marker->adapter && i < interpreter->marker_count; i++) {
            if (strcmp(match->marker->name, interpreter->markers[i]) != 0)
                continue;
            adapter->image = match->marker->adapter;
            adapter->request.services |= SERVICE(i);
            adapter->request.operands[i] |= (uint8_t)bundle->probes.items[match->probe].attachment.operands;
        }
    }
    survey->needs->is_supplied = adapter->request.services;
    if (survey->needs->is_supplied)
        survey_add_purpose(survey, "supplying the markers that this build lacks");
}

/* The last run of writable segments that has no hole. */
static void find_data(const struct elf_file *file, struct adapter_request *request)
{
    uint64_t end = 0;
    vector_each(segment, &file->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        if (!end || page_start(segment->p_vaddr) > page_round_up(end))
            request->data_start = ROUND_UP(segment->p_vaddr, sizeof(uint64_t));
        end = segment->p_vaddr + segment->p_memsz;
    }
    request->data_size = end > request->data_start ? end - request->data_start : 0;
}

bool programs_find_needs(struct elf_file *file, const struct bundle *bundle, const marker_match_list *matches,
                         bool may_be_running, struct program_needs *needs, struct problem *problem)
{
    *needs = (struct program_needs){0};
    advice_find(file, matches, needs);
    const struct advice *on_greenlets = greenlet_advice(file, bundle);
    if (on_greenlets)
        vector_push(&file->arena, &needs->advice, on_greenlets);
    struct survey survey = {
        .file = file, .matches = matches, .may_be_running = may_be_running, .needs = needs};
    survey.interpreter = matches->count ? identify(file, bundle, &survey.version) : NULL;
    if (!survey.interpreter)
        return true;
    request_markers(&survey, bundle);
    survey.interpreter->plan(&survey);
    struct adaptation *adapter = &needs->adapter;
    if (adapter->image && !survey.missing)
        survey.missing = find_imports(file, survey.interpreter, &adapter->imports);
    adapter->request.version = survey.version;
    find_data(file, &adapter->request);
    return !survey.missing || problem_set(problem, "%s needs the symbol %s, which this build hides",
                                          needs->purposes.items[0], survey.missing);
}
