/* Prints tscript's own traces, in just the lines that ctf/view.h gets from libbabeltrace2. */
#pragma once

#include "trace/direct/index.h"

typedef bool trace_viewer(const char *folder, uint64_t skipped, struct problem *problem);

/* Events go to standard output, and losses to standard error. At damage, `library` goes on from there, as it
 * does for direct_open(). It may be NULL. */
bool direct_view(const struct trace_index *index, const char *folder, trace_viewer *library,
                 struct problem *problem);
