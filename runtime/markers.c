#include "runtime/markers.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "support/system/file.h"

/* A file of a container's is named through one of its processes. The next container has it at the same path.
 */
static bool is_at_same_path(const char *wanted, const struct elf_file *file)
{
    if (fnmatch("/proc/+([0-9])/root/*", wanted, FNM_EXTMATCH) != 0)
        return false;
    char *path = file_former_path(NULL, file->path);
    bool is_same = strcmp(path, strstr(wanted, "/root/") + strlen("/root")) == 0;
    free(path);
    return is_same;
}

static bool names_file(const struct marker_payload *wanted, const struct elf_file *file)
{
    if (*wanted->library)
        return file_has_library_name(file->path, wanted->library);
    return !*wanted->file || file_is(wanted->file, &file->status) || is_at_same_path(wanted->file, file);
}

static bool has_preferred_marker(const struct elf_file *file, const struct marker_payload *wanted)
{
    vector_each(preferred, &wanted->preferred)
        vector_each(marker, &file->markers)
            if (marker_matches(marker, preferred->provider, preferred->name))
                return true;
    return false;
}

static bool is_named_by(const struct attachment *attachment, const struct elf_file *file,
                        const struct marker *marker)
{
    const struct marker_payload *wanted = &attachment->marker;
    return attachment->kind == PROBE_MARKER &&
           marker_matches(marker, wanted->pattern.provider, wanted->pattern.name) &&
           names_file(wanted, file) && !has_preferred_marker(file, wanted);
}

/* As in a probe point, a dash can stand for two underscores. */
static bool glob_names(const char *glob, const char *whole)
{
    return marker_matches(&(struct marker){.provider = "", .name = whole}, "", glob);
}

uint64_t markers_apply_rules(const struct marker_payload *wanted, const struct marker *marker)
{
    uint64_t word = 0;
    char *whole = arena_printf(NULL, "%s:%s", marker->provider, marker->name);
    vector_each(rule, &wanted->rules) {
        bool applies = marker->level >= rule->least_level && marker->level <= rule->most_level &&
                       glob_names(rule->pattern, whole);
        vector_each(glob, &rule->excluded)
            applies = applies && !glob_names(*glob, whole);
        word = applies ? (word & rule->kept) | rule->added : word;
    }
    free(whole);
    return word;
}

/* Of two namesakes, the event is for handlers that use its fields, and the note for the others. */
static bool is_of_right_sort(const struct marker_payload *wanted, const struct marker *marker)
{
    if (marker->has_namesake &&
        (marker->provided != NULL) != (wanted->sorts != MARKERS_ANY || wanted->fields.count))
        return false;
    if (!marker->provided)
        return wanted->sorts != MARKERS_PROVIDED;
    return wanted->sorts != MARKERS_NOTED && (!wanted->rules.count || markers_apply_rules(wanted, marker));
}

bool markers_have_name(const struct elf_file *file, const struct attachment *attachment)
{
    vector_each(marker, &file->markers)
        if (is_named_by(attachment, file, marker))
            return true;
    return false;
}

/* A site on the file's own code, as a marker. */
struct code_marker {
    struct marker marker;
    uint64_t turn;
    size_t probe;
};

typedef VECTOR(struct code_marker) code_marker_list;

static bool is_probed(const struct bundle *bundle, const struct elf_file *file)
{
    const char *checked = "";
    vector_each(probe, &bundle->probes) {
        if (probe->attachment.kind != PROBE_USER_CODE || strcmp(checked, probe->attachment.code.file) == 0)
            continue;
        checked = probe->attachment.code.file;
        if (file_is(checked, &file->status))
            return true;
    }
    return false;
}

/* False if a probe was compiled for another build of the file. `original` is set if the file only has the
 * name of a probe's library. */
static bool find_code_markers(struct arena *arena, const struct elf_file *file, const struct bundle *bundle,
                              code_marker_list *markers, const char **original)
{
    const struct user_code_payload *checked = NULL;
    bool is_named = false;
    bool is_namesake = false;
    uint64_t actual = 0;
    for (size_t i = 0; i < bundle->probes.count; i++) {
        if (bundle->probes.items[i].attachment.kind != PROBE_USER_CODE)
            continue;
        const struct user_code_payload *code = &bundle->probes.items[i].attachment.code;
        if (!checked || strcmp(checked->file, code->file) != 0 ||
            strcmp(checked->library, code->library) != 0) {
            is_named = file_is(code->file, &file->status);
            is_namesake = ((*code->library && file_has_library_name(file->path, code->library)) ||
                           is_at_same_path(code->file, file)) &&
                          !is_probed(bundle, file);
        }
        checked = code;
        /* A file that was reached through a process stands for its build, which outlasts that process. */
        if (!is_named && !is_namesake && strncmp(code->file, "/proc/", strlen("/proc/")) != 0)
            continue;
        actual = actual ? actual : elf_file_code_checksum(file);
        if (code->checksum != actual && is_named)
            return false;
        if (code->checksum != actual) {
            *original = is_namesake ? code->file : *original;
            continue;
        }
        vector_each(site, &code->sites)
            vector_push(arena, markers,
                        (struct code_marker){{.provider = "",
                                              .name = site->name,
                                              .operands = site->operands,
                                              .address = site->address,
                                              .point = code->wants_point ? site->point : NULL},
                                             site->turn,
                                             i});
    }
    return true;
}

static int compare_code_markers(const void *left, const void *right)
{
    const struct code_marker *a = left;
    const struct code_marker *b = right;
    if (a->marker.address != b->marker.address)
        return a->marker.address < b->marker.address ? -1 : 1;
    if (a->turn != b->turn)
        return a->turn < b->turn ? -1 : 1;
    int order = (a->probe > b->probe) - (a->probe < b->probe);
    return a->turn == TURN_TAIL_CALL ? -order : order;
}

marker_match_list markers_match(struct arena *arena, const struct elf_file *file, const struct bundle *bundle)
{
    marker_match_list matches = {0};
    code_marker_list code = {0};
    if (!find_code_markers(arena, file, bundle, &code, &(const char *){0}))
        code.count = 0;
    if (code.count)
        qsort(code.items, code.count, sizeof *code.items, compare_code_markers);
    vector_each(site, &code)
        vector_push(arena, &matches,
                    (struct marker_match){&site->marker, site->probe, site->turn == TURN_TAIL_CALL});
    vector_each(marker, &file->markers)
        for (size_t i = 0; i < bundle->probes.count; i++)
            if (is_named_by(&bundle->probes.items[i].attachment, file, marker) &&
                is_of_right_sort(&bundle->probes.items[i].attachment.marker, marker))
                vector_push(arena, &matches, (struct marker_match){marker, i, false});
    return matches;
}

const char *markers_refusal(const struct elf_file *file, const struct bundle *bundle, const char **original)
{
    struct arena arena = {0};
    *original = NULL;
    bool is_current = find_code_markers(&arena, file, bundle, &(code_marker_list){0}, original);
    arena_free(&arena);
    return is_current ? NULL : "the script was compiled for another build of this file; compile it again";
}
