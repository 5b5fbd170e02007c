/* The recorder: a background process that lives from `start` to `stop`. It has a child for the kernel's
 * events, and one for each program, and each child writes a trace of its own. */
#pragma once

#include "tools/live/source.h"
#include "tools/record/output/chunks.h"
#include "trace/ctf/writer.h"

/* Returns once events are being recorded. Any source may be NULL. `processes` are recorded at once. What
 * goes wrong in the recorder is in its log, and leaves `problem` empty. */
bool recorder_start(const struct store *store, const struct recording *recording,
                    struct live_source *sources[DOMAINS], const pid_list *processes, struct problem *problem);
/* Has it take up the stored settings, with no event missed or repeated, and waits for that. */
bool recorder_change(const struct store *store, const char *name, struct problem *problem);
/* Returns once all events so far are in a flight recorder's memory. */
bool recorder_flush(const struct store *store, const char *name, struct problem *problem);
/* Has it archive all events so far. `chunk` is left empty if there was no trace. */
bool recorder_rotate(const struct store *store, const char *name, char chunk[CHUNK_NAME_BYTES],
                     struct problem *problem);
/* Returns once all is written. */
void recorder_stop(const struct store *store, const char *name);
/* Moves what the recorder has said to standard error. */
void recorder_show_log(const struct store *store, const char *name);

/* This user's programs that have tscript's tracef library or LTTng's own in them, and the same home. */
pid_list recorder_find_programs(const struct store *store, struct arena *arena);
/* Plays a source into CTF, and says what fails. */
bool record_into(struct live_source *live, const char *const folders[DOMAINS], struct ctf_totals *totals);
