/* The life of a named recording, as lttng has it. A failure with an empty problem has been explained already.
 */
#pragma once

#include "runtime/runtime.h"
#include "tools/record/store.h"

/* A word is a recording's name if there is such a recording, and otherwise a path, which is returned itself.
 * No word means the current recording, and a flight recorder stands for its latest snapshot. NULL on failure.
 */
const char *recordings_find_trace(struct arena *arena, const char *word, struct problem *problem);
/* Where the traces go of recordings that name no folder. */
const char *recordings_traces_folder(const struct store *store);
bool recordings_folder_is_used(const char *path);
/* These make a folder for traces, and return its full path or NULL. For the second it must not be in use. */
const char *recordings_make_folder(struct arena *arena, const char *path, struct problem *problem);
const char *recordings_prepare_folder(struct arena *arena, const char *path, struct problem *problem);

/* Stores it, makes it the current one, and says so. A name or an output that is NULL is made up. */
bool recordings_create(const struct store *store, struct recording *recording, struct problem *problem);
/* For a flight recorder. */
bool recordings_create_without_output(const struct store *store, struct recording *recording,
                                      struct problem *problem);
/* Starts its recorder, in place of any that is running. */
bool recordings_launch(const struct store *store, const struct recording *recording,
                       const pid_list *processes, struct problem *problem);
/* Saves it. If it is running, it goes on with the changes. */
bool recordings_update(const struct store *store, const struct recording *recording, struct problem *problem);
/* Stops its recorder, and says what was written. An empty recording is explained if it was running, or if
 * `always_explains`. Returns whether all went well. */
bool recordings_stop(const struct store *store, const struct recording *recording, bool always_explains);
/* Archives its events so far, and says where. `path` is left NULL if there is no trace to archive. */
bool recordings_rotate(const struct store *store, const struct recording *recording, const char **path,
                       struct problem *problem);
/* Stops and forgets it, even if its file is damaged. A NULL name is the current recording's. */
bool recordings_destroy(const struct store *store, const char *name, struct problem *problem);
