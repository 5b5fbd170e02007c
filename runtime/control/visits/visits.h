/* Runs the handlers of PROBE_VISIT, for the threads of the targets and their descendants. */
#pragma once

#include "runtime/control/session.h"

/* NULL if the bundle has none. The functions below accept that. */
struct visits *visits_start(struct session *session);
/* For VISIT_FIRST and VISIT_LAST. */
void visits_make_once(struct visits *visits, enum visited_threads which);
/* Takes a turn if one is due, and returns when the next will be. */
int64_t visits_take_turn(struct visits *visits);
void visits_stop(struct visits *visits);
