/* Probes on the markers of the whole system that have matched nothing. */
#pragma once

#include "runtime/control/session.h"

/* False, with the reason, if a probe that must match has no site. `paths` are the files that were searched.
 */
bool unmatched_check_system(struct session *session, const text_list *paths, struct problem *problem);
