/* Tells the controller why probes have matched nothing. Only the supervisor has the files open as the targets
 * saw them, perhaps in a container that has gone since. */
#include "runtime/follow/state.h"
#include "runtime/programs/absence.h"
#include "support/system/file.h"

static bool is_searched_for(const struct file_plan *plan, const struct attachment *marker)
{
    if (*marker->library)
        return file_has_library_name(plan->name, marker->library);
    return !*marker->file || file_is(marker->file, &plan->file->status);
}

static const char *summarise(struct arena *arena, const struct supervisor *supervisor,
                             const struct attachment *marker)
{
    const char *who = supervisor->options->command ? "the command" : "the target";
    if (*marker->library)
        return arena_printf(arena, "%s loaded no library \"%s\" that has it", who, marker->library);
    if (*marker->file)
        return arena_printf(arena, "%s never loaded %s", who, marker->file);
    return arena_printf(arena, "no file that %s loaded has the marker %s:%s", who, marker->group,
                        marker->name);
}

static void explain(struct arena *arena, const struct supervisor *supervisor, size_t number)
{
    const struct attachment *marker = &supervisor->bundle->probes.items[number].attachment;
    struct absence absence =
        absence_begin(arena, marker->group, marker->name, summarise(arena, supervisor, marker));
    absence.is_file_named = *marker->file || *marker->library;
    /* A probe with a detail is on a function. */
    vector_each(plan, &supervisor->plans)
        if (!marker->detail.size && is_searched_for(*plan, marker))
            absence_consider(&absence, (*plan)->file, (*plan)->name);
    channel_send(supervisor->channel, MESSAGE_ABSENT, (int64_t)number, absence.reason);
    if (absence.remedy)
        channel_send(supervisor->channel, MESSAGE_REMEDY, (int64_t)number, absence.remedy);
}

void unmatched_explain(const struct supervisor *supervisor)
{
    const struct bundle *bundle = supervisor->bundle;
    struct arena arena = {0};
    bool *matched = arena_array(&arena, bool, bundle->probes.count);
    vector_each(plan, &supervisor->plans)
        for (size_t i = 0; i < bundle->probes.count; i++)
            matched[i] |= (*plan)->matched[i];
    for (size_t i = 0; i < bundle->probes.count; i++)
        if (bundle_is_unmatched(bundle, matched, i))
            explain(&arena, supervisor, i);
    arena_free(&arena);
}
