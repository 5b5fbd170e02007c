#include "runtime/kernel/attach/unmatched.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "runtime/programs/absence.h"
#include "support/map.h"
#include "support/report.h"
#include "support/system/file.h"

/* The files of running processes are reached through /proc/PID/root. */
static const char *as_its_process_sees(const char *path)
{
    return fnmatch("/proc/+([0-9])/root/*", path, FNM_EXTMATCH) == 0
               ? strstr(path, "/root/") + strlen("/root")
               : path;
}

static const char *explain(struct session *session, const text_list *paths,
                           const struct attachment *attachment)
{
    if (attachment->kind == PROBE_USER_CODE)
        return "its file no longer has that code";
    const struct marker_payload *marker = &attachment->marker;
    struct arena *arena = &session->arena;
    const char *summary =
        *marker->file ? "its file no longer has that marker" : "no running process has that marker";
    struct absence absence = absence_begin(arena, marker->pattern.provider, marker->pattern.name, summary);
    absence.is_system_wide = true;
    absence.is_file_named = *marker->file || *marker->library;
    absence.remedy = *marker->file ? NULL : "start the program first, or with -c";
    struct map seen = {0};
    text_list searched = {0};
    vector_each(path, paths) {
        const char *name = as_its_process_sees(*path);
        struct stat status;
        if (stat(*path, &status) != 0 || (*marker->file && strcmp(*path, marker->file) != 0) ||
            (*marker->library && !file_has_library_name(name, marker->library)))
            continue;
        const char *identity = arena_printf(arena, "%" PRIu64 ":%" PRIu64, status.st_dev, status.st_ino);
        struct problem ignored;
        struct elf_file *file = map_get(&seen, identity) ? NULL : elf_file_open(*path, &ignored);
        map_put(arena, &seen, identity, session);
        if (!file)
            continue;
        absence_consider(&absence, file, name);
        elf_file_close(file);
        vector_push(arena, &searched, name);
    }
    if (session->options->verbose)
        report_note("these files were searched: %s", text_list_join(arena, &searched, ", "));
    return absence_text(&absence);
}

bool unmatched_check_system(struct session *session, const text_list *paths, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    for (size_t i = 0; i < bundle->probes.count; i++) {
        const struct bundle_probe *probe = &bundle->probes.items[i];
        if (bundle_is_unmatched(bundle, session->target.matched, i))
            return problem_set(problem, "%s: probe %s matched nothing: %s",
                               bundle->locations.items[probe->location], probe->point,
                               explain(session, paths, &probe->attachment));
    }
    return true;
}
