/* A thread that follows the targets and their descendants without ptrace, by the kernel's side-band reports.
 * It passes their mappings on to the keeper of user maps. */
#pragma once

#include <sys/stat.h>

#include "runtime/maps/user_maps.h"

/* `maps` may be NULL. `has_sites` says that new files may have to be probed. Returns NULL if the kernel
 * refuses. It lasts as long as the process. */
struct watcher *watcher_start(struct maps_keeper *maps, bool has_sites);
/* Adds a running process. Its later children follow by themselves. */
void watcher_add(struct watcher *watcher, pid_t pid);
/* The same for one that is still a copy of tscript, and whose files are of no interest. */
void watcher_add_command(struct watcher *watcher, pid_t pid);
/* Takes in all that has happened so far. */
void watcher_catch_up(struct watcher *watcher);
bool watcher_has_process(struct watcher *watcher, pid_t pid);
/* Those of the processes that have not ended. */
pid_list watcher_processes(struct watcher *watcher, struct arena *arena);
/* Whether any of the processes has had code from this file. */
bool watcher_has_seen(struct watcher *watcher, const struct stat *file);
/* Those of the files that have been seen since the last call. */
text_list watcher_take_new_paths(struct watcher *watcher, struct arena *arena);
/* Readable from when a new file is seen or a process is stripped, until watcher_take_stripped(). */
int watcher_descriptor(const struct watcher *watcher);
/* The processes whose perf events the kernel may have taken away since the last call, as they ran a setuid
 * program. */
pid_list watcher_take_stripped(struct watcher *watcher, struct arena *arena);
