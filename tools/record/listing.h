/* Prints the recordings, and the events that there are to record. */
#pragma once

#include "tools/record/store.h"

/* Its state, its rules and its contexts. A NULL name is the current recording's. */
bool list_recording(const struct store *store, const char *name, struct problem *problem);
void list_recordings(const struct store *store);
bool list_tracepoints(struct arena *arena, struct problem *problem);
void list_calls(struct arena *arena);
/* The running programs that have LTTng's library or tscript's, with their events and markers. */
void list_programs(const struct store *store, bool with_fields);
