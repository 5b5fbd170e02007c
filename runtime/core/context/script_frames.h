/* Reading an interpreter's stack. Private to the files that take stacks and name their frames. */
#pragma once

#include "abi/script_frames.h"
#include "runtime/core/context/user_maps.h"

/* 0 if it cannot be read. */
static inline HOT uint64_t target_number(struct context *context, uint64_t address, uint64_t size)
{
    uint64_t *word = &hit_of(context)->fetched;
    *word = 0;
    return platform_read(context, SPACE_USER, word, address, size) ? *word : 0;
}

/* ---- script_frames.c. A frame is the offset of its record, or 0 if there is no room for one. ---- */

/* The scratch string that a frame's name and file are put in, with a NUL between them. */
static inline struct string *frame_texts(struct context *context)
{
    return scratch_string(context, SCRATCH_MESSAGE);
}

/* Of those texts and the seed. */
uint64_t frame_hash(struct context *context, uint64_t seed);
offset_t frame_keep(struct context *context, uint64_t kind, uint64_t name_length, uint64_t line);
/* By a frame_hash() that stands for one place in the code. */
offset_t frame_recall(uint64_t hash);
void frame_remember(uint64_t hash, offset_t frame);
/* NULL unless the word of a stack is such a frame. */
const struct script_frame *frame_of(uint64_t word);

/* ---- python_frames.c. `layout` is the offset of a struct python_layout, and a frame is the interpreter's.
 * ---- */

enum {
    FRAME_UNSEEN = 1 /* in place of a record: one that Python leaves out of its own tracebacks */
};

/* The current thread's PyThreadState, or 0. `start` is that of the interpreter's mapping. */
uint64_t python_find_thread(struct context *context, offset_t layout, uint64_t start);
uint64_t python_first_frame(struct context *context, offset_t layout, uint64_t thread);
/* The outermost of the frames that the same native call runs as this one. */
uint64_t python_entry_frame(struct context *context, offset_t layout, uint64_t frame);
offset_t python_keep_frame(struct context *context, offset_t layout, uint64_t frame);
