#include "tools/live/rules/tracking.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

const char *const TRACKED_NAMES[TRACKED_IDS] = {"pid", "vpid", "uid", "vuid", "gid", "vgid"};

bool id_parse(const char *text, uint32_t *id)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *id = (uint32_t)number;
    return isdigit((unsigned char)*text) && !*end && number <= UINT32_MAX;
}

bool id_set_has(const struct id_set *set, uint32_t id)
{
    vector_each(member, &set->ids)
        if (*member == id)
            return true;
    return !set->is_limited;
}

bool id_set_add(struct arena *arena, struct id_set *set, uint32_t id)
{
    set->is_limited = true;
    if (!id_set_has(set, id) && set->ids.count < MAX_TRACKED)
        vector_push(arena, &set->ids, id);
    return id_set_has(set, id);
}

void id_set_remove(struct id_set *set, uint32_t id)
{
    size_t kept = 0;
    vector_each(member, &set->ids)
        if (*member != id)
            set->ids.items[kept++] = *member;
    set->ids.count = kept;
}

const char *id_set_text(struct arena *arena, const struct id_set *set)
{
    text_list numbers = {0};
    vector_each(member, &set->ids)
        vector_push(arena, &numbers, arena_printf(arena, "%" PRIu32, *member));
    return numbers.count ? text_list_join(arena, &numbers, ",") : set->is_limited ? "none" : "all";
}

const char *tracking_describe(struct arena *arena, const struct tracking *tracking)
{
    text_list parts = {0};
    for (size_t i = 0; i < TRACKED_IDS; i++)
        if (tracking->sets[i].is_limited)
            vector_push(
                arena, &parts,
                arena_printf(arena, "%s %s", TRACKED_NAMES[i], id_set_text(arena, &tracking->sets[i])));
    return parts.count ? text_list_join(arena, &parts, "; ") : NULL;
}
