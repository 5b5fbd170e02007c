/* tscript's own traces as a source, read without libbabeltrace2 and several times faster.
 *
 * It gives just what ctf/reader.h would. It takes a folder only if all its metadata and all its packets'
 * heads are as tscript writes them, and leaves any other, damaged or foreign, to the library. */
#pragma once

#include "trace/event.h"

typedef struct event_source *trace_opener(const char *folder, struct problem *problem);

/* NULL if the folder is left to the library. `folder` must last as long as the source.
 *
 * Damage among the events shows only as they are played, and versions of the library tolerate different
 * kinds. So `library` then opens the folder, and its events go on from there. With NULL, damage is a failure.
 */
struct event_source *direct_open(const char *folder, trace_opener *library);
