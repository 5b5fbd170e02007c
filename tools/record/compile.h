/* From a recording's settings to its live sources: one for the kernel's events, and one for programs. */
#pragma once

#include "tools/live/source.h"
#include "tools/record/store.h"

/* Its settings without the events of disabled channels, which is how all below take them. */
struct recording recording_in_effect(struct arena *arena, const struct recording *recording);
/* For a domain without events, the source records nothing, but still follows its programs. */
struct live_source *recording_compile(struct arena *arena, const struct recording *recording,
                                      enum domain domain, struct problem *problem);
/* Gives `sources` those of the domains that have events, and NULL for the others. On failure it has none. */
bool recording_compile_all(struct arena *arena, const struct recording *recording,
                           struct live_source *sources[DOMAINS], struct problem *problem);
void recording_close_sources(struct live_source *sources[DOMAINS]);
/* Whether their settings for the domain differ. */
bool recording_differs(const struct recording *first, const struct recording *second, enum domain domain);
