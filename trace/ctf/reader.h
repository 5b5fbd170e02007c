/* CTF traces as a source, read by libbabeltrace2. All the traces in or below a folder are merged. */
#pragma once

#include "trace/ctf/babeltrace.h"
#include "trace/event.h"

/* NULL on failure. */
struct event_source *ctf_open(const char *folder, struct problem *problem);

/* For a live session, whose graph the caller runs. This source does not play: after each step of the graph,
 * ctf_deliver() passes on what that brought. Types are added as they are declared, and those that are alike
 * are one. NULL if the library fails. */
struct event_source *ctf_connect(bt_graph *graph, const bt_port_output *port);
void ctf_deliver(struct event_source *source, struct sink *sink);
