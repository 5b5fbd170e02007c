/* The messages between tscript and the runner that it has sent to a host. Both come from the same sources, so
 * the format has no version and may change freely.
 *
 * A frame is a kind, a size and that many bytes, which hold numbers (8 bytes) and texts (ended by a NUL). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "support/buffer.h"

enum frame_kind {
    FRAME_BEAT, /* either side is still there */

    /* To the runner. */
    FRAME_TARGET, /* patience, pids, and the texts of -c and --user; ANSWER has a problem and the program */
    FRAME_ASK,    /* a question and its subject */
    FRAME_FETCH,  /* a path, and the stamp of the copy that is here */
    FRAME_RUN,    /* enum run_flag, duration, on_full, pids, settings, and the bundle */
    FRAME_GO,     /* answers ARMED */
    FRAME_STOP,   /* whether it is Ctrl-C, which reaches the command too */
    FRAME_INPUT,  /* answers WANT_INPUT; empty at the end */

    /* From it. */
    FRAME_HELLO,  /* its name, its release, its CPUs, and its clock's offset */
    FRAME_ANSWER, /* texts */
    FRAME_FILE,   /* a problem, a stamp, and unless that stamp was sent, the content */
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_OUTPUT, /* the script's, with RUN_SEPARATES_OUTPUT */
    FRAME_WANT_INPUT,
    FRAME_ARMED,   /* the time and the target */
    FRAME_RECORDS, /* the time and whole records */
    FRAME_NOTICE,  /* the time and its bytes */
    FRAME_DRAINED, /* the time and the misses */
    FRAME_STATE,
    FRAME_DONE, /* whether the run succeeded, and its problem */
};

enum run_flag {
    RUN_HAS_COMMAND = 1 << 0,
    RUN_IS_VERBOSE = 1 << 1,
    RUN_IS_QUIET = 1 << 2,
    RUN_WRITES_JSON = 1 << 3,
    RUN_HIDES_ERRORS = 1 << 4,
    RUN_HAS_TAP = 1 << 5,
    RUN_EXPORTS_STATE = 1 << 6,
    RUN_SEPARATES_OUTPUT = 1 << 7,
};

enum {
    MAX_FRAME_BYTES = 1 << 30,
    /* Silence is counted in beats that the listener was there to miss. So a pause of its own, as when a
     * virtual machine is moved, counts as one beat however long it takes. */
    BEATS_PER_PATIENCE = 10,
};

/* Reading moves `next`. Past the end, numbers are 0 and texts are empty. */
struct frame {
    uint32_t kind;
    const char *next, *end;
};

/* Bytes that have come, and have not been taken yet. A zeroed inbox is empty. */
struct inbox {
    struct buffer bytes;
    size_t taken;
};

void wire_put(struct buffer *out, enum frame_kind kind, const void *bytes, size_t size);
/* The same, and frees the content. */
void wire_put_buffer(struct buffer *out, enum frame_kind kind, struct buffer *content);
void wire_add_number(struct buffer *content, int64_t number);
void wire_add_text(struct buffer *content, const char *text);

/* Reads once. False at the end of the stream, or if a frame is too large. */
bool inbox_fill(struct inbox *inbox, int descriptor);
/* False if no whole frame is there. The frame lasts until the inbox is filled again. */
bool inbox_take(struct inbox *inbox, struct frame *frame);

int64_t frame_number(struct frame *frame);
const char *frame_text(struct frame *frame);

static inline size_t frame_left(const struct frame *frame)
{
    return (size_t)(frame->end - frame->next);
}
