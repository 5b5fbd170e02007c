/* Puts the compiler behind a live source. These functions exit on an error. */
#pragma once

#include "cli/options.h"
#include "tools/live/source.h"

/* Why neither kernel runtime can be used where the run is to be, or NULL. */
const char *live_kernel_obstacle(const struct options *options);
/* `options` gives the tapset folders, the command and the like. */
struct catalogue *live_catalogue(const struct options *options);
/* `script` needs only its plan and its switches. */
struct live_source *live_compile(const struct options *options, struct recording_script script);
/* As context_check(), for a host, which may be NULL. */
enum context_state live_check_context(struct host *host, struct arena *arena, enum domain domain,
                                      const char *name, struct problem *problem);
/* Adds a context unless the machine lacks it, which is only warned of. Returns whether it was added. */
bool live_add_context(struct host *host, struct arena *arena, struct plan *plan, enum domain domain,
                      const char *name);
/* Makes the folder of a new trace, which must be missing or empty. Returns its full path. */
const char *live_prepare_folder(struct arena *arena, const char *path);
