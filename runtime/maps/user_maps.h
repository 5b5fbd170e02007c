/* Keeps what abi/user_maps.h describes up to date. A target is held until its new files are in. Any other
 * process is looked at when the run starts, and again when a handler has met an unknown address in it. */
#pragma once

#include "runtime/control/session.h"

/* NULL unless the bundle needs it. Call it before any target is stopped. */
struct maps_keeper *user_maps_start(struct session *session);
/* Publishes what the process has mapped now. */
void user_maps_look_at(struct maps_keeper *keeper, pid_t pid);
/* Serves the handlers' requests. `keeper` may be NULL. */
void user_maps_poll(struct maps_keeper *keeper);
/* Says how many stacks were truncated. `keeper` may be NULL. */
void user_maps_report(const struct maps_keeper *keeper);
