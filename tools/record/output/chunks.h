/* The folders of a rotation. A chunk is what a recording has written between two rotations.
 *
 * The current chunk is the recording's own `kernel` and `ust` folders. A rotation moves their traces into
 * `archiving`, where readers of the whole recording still find them, and that becomes archives/BEGIN-END-N
 * once it is complete. A trace that is being written is moved by its writer. */
#pragma once

#include "tools/record/store.h"

enum {
    CHUNK_NAME_BYTES = 80
};

bool chunks_begin(struct arena *arena, const char *output, struct problem *problem);
/* `trace` is a path within `output`. On failure, leaves the cause in errno. */
bool chunks_move(struct arena *arena, const char *output, const char *trace);
/* Moves all traces but the `busy` ones, and archives the chunk. `name` is left empty if that has no trace. */
bool chunks_finish(struct arena *arena, const char *output, const text_list *busy, struct tally *tally,
                   char name[CHUNK_NAME_BYTES], struct problem *problem);
