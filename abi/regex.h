/* A compiled regular expression: a program for a machine that tries all paths at once. */
#pragma once

#include <stdint.h>

enum regex_opcode {
    REGEX_BYTE,  /* consumes the byte `a` */
    REGEX_SET,   /* consumes a byte of set number `a` */
    REGEX_SPLIT, /* goes on at `a` by preference, and at `b` */
    REGEX_JUMP,
    REGEX_SAVE, /* notes the position in slot `a`: 2N and 2N + 1 bound group N */
    REGEX_START,
    REGEX_END,
    REGEX_MATCH,
};

enum {
    REGEX_SET_BYTES = 32,
    REGEX_MAX_GROUPS = 32,
    REGEX_MAX_STEPS = 4000
};

struct regex_step {
    uint16_t opcode, a, b, unused;
};

/* The sets, as bitmaps, follow the steps. */
struct regex {
    uint16_t step_count, set_count, group_count, unused;
    struct regex_step steps[];
};

static inline uint64_t regex_size(const struct regex *regex)
{
    return sizeof *regex + regex->step_count * sizeof(struct regex_step) +
           (uint64_t)regex->set_count * REGEX_SET_BYTES;
}

/* A thread is its step and its slots. */
static inline uint64_t regex_thread_size(const struct regex *regex)
{
    return 1 + UINT64_C(2) * regex->group_count;
}

/* Matching needs a mark and two stack entries per step, two lists of threads, and two more threads. */
static inline uint64_t regex_work_size(const struct regex *regex)
{
    uint64_t steps = regex->step_count;
    return sizeof(uint16_t) * (steps + 2 * (steps + 1) + (2 * steps + 2) * regex_thread_size(regex));
}
