/* --listen: the page /metrics, which the controller makes between its other jobs. Each function does nothing
 * in a run without that option. */
#pragma once

#include "runtime/control/session.h"

/* Takes the port, and sets `session->metrics`. */
bool metrics_open(struct session *session, struct problem *problem);
/* The probes are armed. */
void metrics_start(const struct session *session);
/* For each turn of the controller's loop, while the probes are armed. Answers the scrapes that wait. */
void metrics_serve(struct session *session);
/* The loop has ended. */
void metrics_stop(const struct session *session);
void metrics_close(struct session *session);
