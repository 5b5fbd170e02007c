/* Types that a live session declares after the script has been compiled, as it does when a program starts. */
#include <string.h>

#include "lang/check/builtins.h"
#include "lang/syntax/unparse.h"
#include "support/report.h"
#include "tools/replay/points.h"

/* The compiler has checked that the handler's own type answers pid() and its kin. */
static bool has_contexts_of(const struct event_type *type, const struct event_type *other)
{
    for (size_t i = 0; i < other->context_count; i++)
        if (event_type_context(type, other->fields.items[i].name) == NO_FIELD)
            return false;
    return type->domain == other->domain;
}

static bool can_serve(const struct routine *handler, const struct search *search,
                      const struct event_type *type)
{
    const struct recorded_site *site = (const struct recorded_site *)site_of(handler);
    return site_of(handler)->family == &recorded_family && site->search == search && site->type &&
           !site->depends_on_type && !(handler->effects.builtin_flags & BUILTIN_POINT) &&
           has_contexts_of(type, site->type);
}

void replay_route_late(const struct replay_probes *replay, struct arena *arena, const struct event_type *type,
                       probe_numbers *probes)
{
    vector_each(item, &replay->searches) {
        const struct search *search = *item;
        if (!search->fits(arena, replay->source, search->point, type))
            continue;
        size_t number = 0;
        while (number < replay->handlers.count && !can_serve(replay->handlers.items[number], search, type))
            number++;
        if (number < replay->handlers.count)
            vector_push(arena, probes, number);
        else
            report_warning("probe %s misses the events %s, as the session declared them after the script was "
                           "compiled; run it again to have them too",
                           point_text(arena, search->point), type->name);
    }
}
