/* tscript's own traces as a source, read without libbabeltrace2 and several times faster.
 *
 * It gives just what ctf/reader.h would. It takes a folder only if all its metadata and all its packets'
 * heads are as tscript writes them, and leaves any other, damaged or foreign, to the library. */
#pragma once

#include "trace/event.h"

/* NULL if the folder is left to the library. `folder` must last as long as the source. */
struct event_source *direct_open(const char *folder);
