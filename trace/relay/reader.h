/* A live session at an LTTng relay daemon, as a source. It has the events from the moment that it is opened.
 *
 * It plays until the session is destroyed, or a signal asks tscript to stop. If the daemon goes away or falls
 * silent, it fails after it has delivered what it has. */
#pragma once

#include "trace/event.h"
#include "trace/relay/address.h"

/* Starts to watch for signals. NULL on failure. */
struct event_source *relay_open(const char *address, struct problem *problem);
/* Before it plays: waits until its `start` is known, and it has at least so many types. The events that come
 * meanwhile are kept. False if that will not happen, and then `problem` says why. */
bool relay_await(struct event_source *source, size_t type_count, struct problem *problem);
/* Prints a line per event on standard output. */
bool relay_view(const char *address, struct problem *problem);
