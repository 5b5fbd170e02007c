/* Reading an interpreter's stack. Private to the files that take stacks and name their frames. */
#pragma once

#include "abi/script_frames.h"
#include "runtime/core/context/user_maps.h"
#include "runtime/core/stacks/excerpt.h"

/* The frames that are yet to come. The first few make up a *run*, which one native call of the evaluator has.
 */
struct script_walk {
    offset_t layout; /* a struct interpreter_layout */
    uint64_t start;  /* of the interpreter's mapping */
    uint64_t frame;  /* the interpreter's own, or 0 after the last */
    bool ends_run;   /* of the frame that has just been taken */
    union {
        struct {
            uint64_t link;
        } python;
        struct {
            uint64_t end;
            uint64_t source;      /* the next frame that has a file and a line to lend, or `end` */
            uint64_t last_hidden; /* of those before that */
            bool skips_method;
            struct excerpt frames;
        } ruby;
    };
};

static inline const struct interpreter_layout *interpreter_of(const struct script_walk *script)
{
    return region_at(script->layout);
}

/* Whether pthread_self() gives `id` in the thread that has this pointer. */
static inline bool is_id_of_thread(uint64_t id, uint64_t thread_pointer)
{
    return thread_pointer - id <= THREAD_RECORD_REACH;
}

/* ---- script_frames.c. A frame is the offset of its record, or 0 if there is no room for one. ---- */

/* The current thread's, in the file whose slots count from `start`. 0 if it has none yet. */
uint64_t thread_variable_address(struct context *context, const struct thread_variable *variable,
                                 uint64_t start);

/* The scratch string that a frame's name and file are put in, with a NUL between them. */
static inline struct string *frame_texts(struct context *context)
{
    return scratch_string(context, SCRATCH_MESSAGE);
}

offset_t frame_keep(struct context *context, uint64_t kind, uint64_t name_length, uint64_t line);
/* By a hash of all that the record was made from. New code often gets the very addresses of code that has
 * been freed, so no address will do. */
offset_t frame_recall(uint64_t hash);
void frame_remember(uint64_t hash, offset_t frame);
/* NULL unless the word of a stack is such a frame. */
const struct script_frame *frame_of(uint64_t word);

/* ---- python_frames.c and ruby_frames.c. A start finds the current thread's first frame. A take moves past
 * one, and returns its record. ---- */

enum {
    FRAME_UNSEEN = 1 /* in place of a record: one that the interpreter leaves out of its own backtraces */
};

void python_start(struct context *context, struct script_walk *script);
offset_t python_take(struct context *context, struct script_walk *script);
/* An address in the native frame that has the next run, or 0 if this version keeps none. */
uint64_t python_anchor(struct context *context, const struct script_walk *script);

void ruby_start(struct context *context, struct script_walk *script);
offset_t ruby_take(struct context *context, struct script_walk *script);
