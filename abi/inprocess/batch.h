/* A *batch* is a list of system calls that the agent makes for the supervisor in a new program. It costs one
 * ptrace stop, where each injected call costs two. */
#pragma once

#include <stdint.h>

enum {
    BATCH_CALLS = 12,
    BATCH_CALL_WORDS = 7, /* the number, and the arguments */
    BATCH_TEXT_BYTES = 48,
};

struct batch_call {
    uint64_t words[BATCH_CALL_WORDS];
    uint64_t descriptor; /* which word is to be the result of the batch's first call, or 0 */
};

struct batch {
    uint64_t count;
    struct batch_call calls[BATCH_CALLS];
    char text[BATCH_TEXT_BYTES]; /* for an argument to point to */
    uint64_t signals;            /* to unblock at the end. One is pending, and stops the thread. */
};
