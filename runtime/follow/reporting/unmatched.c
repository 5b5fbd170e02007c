/* Tells the controller why probes have matched nothing. Only the supervisor has the files open as the targets
 * saw them, perhaps in a container that has gone since. */
#include <stdlib.h>

#include "runtime/follow/state.h"
#include "runtime/programs/absence.h"
#include "support/system/file.h"

/* The most telling thing that any file has said of a probe. */
struct verdict {
    bool has_matched;
    enum finding finding;
    uint64_t plan; /* its number */
    char *reason, *remedy;
};

static bool is_searched_for(const struct file_plan *plan, const struct marker_payload *marker)
{
    if (*marker->library)
        return file_has_library_name(plan->name, marker->library);
    return !*marker->file || file_is(marker->file, &plan->file->status);
}

/* The files that the script names may be planned before any target maps them. */
static bool was_loaded(const struct supervisor *supervisor, const struct file_plan *plan)
{
    return plan->use->is_announced ||
           (supervisor->watcher && watcher_has_seen(supervisor->watcher, &plan->file->status));
}

static const char *target_name(const struct supervisor *supervisor)
{
    return supervisor->options->command ? "the command" : "the target";
}

static const char *never_loaded(struct arena *arena, const struct supervisor *supervisor, const char *file)
{
    return arena_printf(arena, supervisor->is_finishing ? "%s never loaded %s" : "%s has not yet loaded %s",
                        target_name(supervisor), file);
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

static void consider_for(const struct supervisor *supervisor, const struct file_plan *plan,
                         const struct marker_payload *marker, struct verdict *verdict)
{
    struct arena arena = {0};
    struct absence absence = absence_begin(&arena, marker->pattern.provider, marker->pattern.name,
                                           summarise(&arena, supervisor, marker));
    absence.is_file_named = *marker->file || *marker->library;
    absence_consider(&absence, plan->file, plan->name);
    /* Of equal findings the later file's is kept, since wrappers run first. */
    if (absence.finding > verdict->finding ||
        (absence.finding == verdict->finding && plan->use->number >= verdict->plan)) {
        free(verdict->reason);
        free(verdict->remedy);
        *verdict = (struct verdict){false, absence.finding, plan->use->number,
                                    arena_printf(NULL, "%s", absence.reason),
                                    absence.remedy ? arena_printf(NULL, "%s", absence.remedy) : NULL};
    }
    arena_free(&arena);
}

/* Gives whether each probe has matched. */
static bool *note_matches(struct arena *arena, struct supervisor *supervisor)
{
    size_t count = supervisor->bundle->probes.count;
    bool *matched = arena_array(arena, bool, count);
    if (!supervisor->verdicts)
        supervisor->verdicts = arena_array(NULL, struct verdict, count);
    vector_each(plan, &supervisor->plans)
        for (size_t i = 0; i < count; i++)
            supervisor->verdicts[i].has_matched |= (*plan)->matched[i] && was_loaded(supervisor, *plan);
    for (size_t i = 0; i < count; i++)
        matched[i] = supervisor->verdicts[i].has_matched;
    return matched;
}

static void consider(struct supervisor *supervisor, const struct file_plan *plan, const bool *matched)
{
    const struct bundle *bundle = supervisor->bundle;
    for (size_t i = 0; i < bundle->probes.count && !plan->use->is_considered; i++) {
        const struct attachment *attachment = &bundle->probes.items[i].attachment;
        if (bundle_is_unmatched(bundle, matched, i) && attachment->kind != PROBE_USER_CODE &&
            is_searched_for(plan, &attachment->marker))
            consider_for(supervisor, plan, &attachment->marker, &supervisor->verdicts[i]);
    }
    plan->use->is_considered = true;
}

void unmatched_consider(struct supervisor *supervisor, const struct file_plan *plan)
{
    struct arena arena = {0};
    if (!plan->use->is_considered)
        consider(supervisor, plan, note_matches(&arena, supervisor));
    arena_free(&arena);
}

static void explain(struct arena *arena, struct supervisor *supervisor, size_t number)
{
    const struct attachment *attachment = &supervisor->bundle->probes.items[number].attachment;
    const struct verdict *verdict = &supervisor->verdicts[number];
    const char *reason = verdict->reason;
    if (!reason)
        reason = attachment->kind == PROBE_USER_CODE ? never_loaded(arena, supervisor, attachment->code.file)
                                                     : summarise(arena, supervisor, &attachment->marker);
    supervisor_tell(supervisor, MESSAGE_ABSENT, (int64_t)number, reason);
    if (verdict->remedy)
        supervisor_tell(supervisor, MESSAGE_REMEDY, (int64_t)number, verdict->remedy);
}

void unmatched_explain(struct supervisor *supervisor)
{
    struct arena arena = {0};
    const bool *matched = note_matches(&arena, supervisor);
    vector_each(plan, &supervisor->plans) {
        if (!was_loaded(supervisor, *plan))
            continue;
        modules_announce(supervisor, *plan);
        consider(supervisor, *plan, matched);
    }
    for (size_t i = 0; i < supervisor->bundle->probes.count; i++)
        if (bundle_is_unmatched(supervisor->bundle, matched, i))
            explain(&arena, supervisor, i);
    arena_free(&arena);
}
