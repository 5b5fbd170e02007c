/* Prints tscript's own traces, in just the lines that ctf/view.h gets from libbabeltrace2. */
#pragma once

#include "trace/direct/index.h"

/* Events go to standard output, and losses to standard error. `folder` is for messages. */
bool direct_view(const struct trace_index *index, const char *folder, struct problem *problem);
