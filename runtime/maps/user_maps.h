/* Keeps what abi/user_maps.h describes up to date. The supervisor does that in a run with targets, and the
 * controller in any other.
 *
 * A target's mappings are told to the keeper as they are made. Any other process is looked at when a handler
 * has met an unknown address in it. Any thread may call these functions. */
#pragma once

#include "runtime/region.h"
#include "runtime/tracee.h"

/* NULL unless the bundle needs it. */
struct maps_keeper *user_maps_start(const struct bundle *bundle, const struct region *region);
void user_maps_stop(struct maps_keeper *keeper);
/* From now on a thread reads the files and serves the handlers' requests, so no other call takes long. Such a
 * keeper is never stopped. */
void user_maps_work_in_background(struct maps_keeper *keeper);
/* Lets the handlers of uprobes wait this long for a new file. */
void user_maps_allow_waits(struct maps_keeper *keeper, int64_t nanoseconds);

/* Publishes what the process has mapped now. */
void user_maps_look_at(struct maps_keeper *keeper, pid_t pid);
/* Reads a file that some process is likely to map. */
void user_maps_expect(struct maps_keeper *keeper, const char *path);
/* Until its exec it is a copy of tscript, whose file would keep all others waiting. */
void user_maps_note_launcher(struct maps_keeper *keeper, pid_t pid);
void user_maps_note_fork(struct maps_keeper *keeper, pid_t parent, pid_t child);
void user_maps_note_exec(struct maps_keeper *keeper, pid_t pid);
void user_maps_note_mapping(struct maps_keeper *keeper, pid_t pid, const struct mapping *mapping);
/* Says that all that has happened so far has been noted. */
void user_maps_end_round(struct maps_keeper *keeper);
/* Serves the handlers' requests, where no thread does. `keeper` may be NULL. */
void user_maps_poll(struct maps_keeper *keeper);

/* Whether the files of one process have been read, or with 0 all files. */
bool user_maps_are_read(struct maps_keeper *keeper, pid_t pid);
/* What the user should be told, or NULL. It is given only once. `keeper` may be NULL. */
const char *user_maps_take_warning(struct maps_keeper *keeper);

/* These two are for the controller, whichever process has the keeper. The first waits a while for the files
 * that are being read. */
void user_maps_await(const struct bundle *bundle, const struct region *region);
/* Says how many stacks were truncated. */
void user_maps_report(const struct bundle *bundle, const struct region *region);
