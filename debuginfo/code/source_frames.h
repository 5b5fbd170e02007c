/* The calls that the source has at one address: those of inlined functions, and the line in each. */
#pragma once

#include "debuginfo/debug_file.h"

struct source_frame {
    const char *name; /* NULL for the function that the address is really in */
    const char *file; /* or NULL */
    int line;
};

typedef VECTOR(struct source_frame) source_frame_list;

/* NULL if the file has no DWARF. It lives in the file's arena. */
struct source_index *source_index_of(struct debug_file *file);
/* From the outermost on. Empty if the DWARF does not cover the address. */
source_frame_list source_frames_at(struct source_index *index, struct arena *arena, uint64_t address);
