/* Tells the controller why probes have matched nothing. Only the supervisor has the files open as the targets
 * saw them, perhaps in a container that has gone since. */
#include "runtime/follow/state.h"
#include "runtime/programs/absence.h"
#include "support/system/file.h"

static bool is_searched_for(const struct file_plan *plan, const struct marker_payload *marker)
{
    if (*marker->library)
        return file_has_library_name(plan->name, marker->library);
    return !*marker->file || file_is(marker->file, &plan->file->status);
}

/* Without ptrace, the files that the script names are planned whether or not a target maps them. */
static bool was_loaded(const struct supervisor *supervisor, const struct file_plan *plan)
{
    return supervisor->is_tracing || !supervisor->watcher ||
           watcher_has_seen(supervisor->watcher, &plan->file->status);
}

static const char *target_name(const struct supervisor *supervisor)
{
    return supervisor->options->command ? "the command" : "the target";
}

static const char *never_loaded(struct arena *arena, const struct supervisor *supervisor, const char *file)
{
    return arena_printf(arena, "%s never loaded %s", target_name(supervisor), file);
}

static const char *summarise(struct arena *arena, const struct supervisor *supervisor,
                             const struct marker_payload *marker)
{
    const char *who = target_name(supervisor);
    if (*marker->library)
        return arena_printf(arena, "%s loaded no library \"%s\" that has it", who, marker->library);
    if (*marker->file)
        return never_loaded(arena, supervisor, marker->file);
    return arena_printf(arena, "no file that %s loaded has the marker %s:%s", who, marker->pattern.provider,
                        marker->pattern.name);
}

static void explain(struct arena *arena, struct supervisor *supervisor, size_t number)
{
    const struct attachment *attachment = &supervisor->bundle->probes.items[number].attachment;
    if (attachment->kind == PROBE_USER_CODE) {
        supervisor_tell(supervisor, MESSAGE_ABSENT, (int64_t)number,
                        never_loaded(arena, supervisor, attachment->code.file));
        return;
    }
    const struct marker_payload *marker = &attachment->marker;
    struct absence absence = absence_begin(arena, marker->pattern.provider, marker->pattern.name,
                                           summarise(arena, supervisor, marker));
    absence.is_file_named = *marker->file || *marker->library;
    vector_each(plan, &supervisor->plans)
        if (is_searched_for(*plan, marker) && was_loaded(supervisor, *plan))
            absence_consider(&absence, (*plan)->file, (*plan)->name);
    supervisor_tell(supervisor, MESSAGE_ABSENT, (int64_t)number, absence.reason);
    if (absence.remedy)
        supervisor_tell(supervisor, MESSAGE_REMEDY, (int64_t)number, absence.remedy);
}

void unmatched_explain(struct supervisor *supervisor)
{
    const struct bundle *bundle = supervisor->bundle;
    struct arena arena = {0};
    bool *matched = arena_array(&arena, bool, bundle->probes.count);
    vector_each(plan, &supervisor->plans) {
        if (!was_loaded(supervisor, *plan))
            continue;
        if (!supervisor->is_tracing)
            modules_announce(supervisor, *plan);
        for (size_t i = 0; i < bundle->probes.count; i++)
            matched[i] |= (*plan)->matched[i];
    }
    for (size_t i = 0; i < bundle->probes.count; i++)
        if (bundle_is_unmatched(bundle, matched, i))
            explain(&arena, supervisor, i);
    arena_free(&arena);
}
