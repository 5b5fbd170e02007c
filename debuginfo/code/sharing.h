/* Where the calls of a function really end, if that is not simply at its own exits.
 *
 * A stripped file does not say which cold part is whose. And routines in assembly jump into the middle of one
 * another, as mempcpy() does into memcpy(), so that one `ret` ends the calls of both. */
#pragma once

#include "debuginfo/code/callees.h"

/* What is known of one file. It starts as zeros. */
struct sharing {
    struct callees functions;
    address_list starts; /* of all that have unwinding rules or a symbol, in order */
    struct map borrowed; /* by their starts, the functions that some other goes on in */
};

/* From the least to the most */
enum exit_sharing {
    EXITS_OWN,
    EXITS_SHARED,   /* other calls may end at them, so only a call that came through the entry counts */
    EXITS_BORROWED, /* besides, some are those of a function that may have a probe of its own */
};

/* Adds the ranges in which the function goes on with its frame in place. */
enum exit_sharing sharing_complete(struct sharing *sharing, const struct elf_file *elf,
                                   struct function_outline *outline);
