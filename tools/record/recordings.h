/* What the commands for named recordings share. These functions exit on an error. */
#pragma once

#include "cli/options.h"
#include "tools/record/store.h"

/* clang-format off */
#define KERNEL_FLAGS(location) \
    {0, "metadata", "TSDL", "the events of an RTT capture's kernel", .text = &(location)->metadata}, \
    {0, "syscalls", "FILE", "that kernel's syscalls.h", .text = &(location)->syscalls}
/* clang-format on */

/* A word is a recording's name if there is such a recording, and otherwise a path, which is returned itself.
 */
const char *recordings_find_trace(struct arena *arena, const char *word);
/* Makes sure that kernel events can be had where the run is to be. */
void recordings_require_kernel(const struct options *options);

struct store recordings_open(struct arena *arena);
/* A NULL name is the current recording's. */
struct recording recordings_load(const struct store *store, const char *name);
/* Makes it the current one. The name and the folder may be NULL. */
struct recording recordings_create(const struct store *store, const char *name, const char *output,
                                   struct plan plan);
/* Starts its recorder, in place of any that is running. */
void recordings_launch(const struct store *store, const struct recording *recording,
                       const pid_list *processes);
/* Saves it. If it is running, it goes on with the changes. */
void recordings_update(const struct store *store, const struct recording *recording);
