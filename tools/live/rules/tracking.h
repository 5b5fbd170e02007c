/* LTTng's inclusion sets. An event is recorded only if each of its process's ids is in the set for that id.
 */
#pragma once

#include "support/vector.h"

enum tracked_id {
    TRACKED_PID,
    TRACKED_VPID,
    TRACKED_UID,
    TRACKED_VUID,
    TRACKED_GID,
    TRACKED_VGID,
    TRACKED_IDS,
};

enum {
    MAX_TRACKED = 1024 /* in one set */
};

struct id_set {
    bool is_limited; /* otherwise it has every id */
    VECTOR(uint32_t) ids;
};

/* A zeroed one tracks every process. */
struct tracking {
    struct id_set sets[TRACKED_IDS];
};

/* Each is also the name of the context that has the id. */
extern const char *const TRACKED_NAMES[TRACKED_IDS];

/* Decimal digits only. */
bool id_parse(const char *text, uint32_t *id);
bool id_set_has(const struct id_set *set, uint32_t id);
/* A set that had every id then has only this one. False if it is full. */
bool id_set_add(struct arena *arena, struct id_set *set, uint32_t id);
void id_set_remove(struct id_set *set, uint32_t id);
/* "all", "none", or the ids with commas. */
const char *id_set_text(struct arena *arena, const struct id_set *set);
/* Such as "vpid 12,13; vuid none". NULL if every process is tracked. */
const char *tracking_describe(struct arena *arena, const struct tracking *tracking);
