/* Printing a CTF trace as babeltrace2 does, with the library's own printer. */
#pragma once

#include "trace/ctf/babeltrace.h"

typedef bool graph_runner(bt_graph *graph, const char *name, struct problem *problem);

/* It leaves out the first `skipped` events. */
bool ctf_view(const char *folder, uint64_t skipped, struct problem *problem);
/* Prints what comes out of the port while `run` lasts. Then it frees the graph. `name` is for messages. */
bool ctf_view_graph(bt_graph *graph, const bt_port_output *port, const char *name, graph_runner *run,
                    struct problem *problem);
