/* The table of the calls in progress. Private to calls.c, which describes it, tail_calls.c and coroutines.c.
 *
 * A *slot* is two offsets: that of its contents in the upper half, and that of its tag. Each function that
 * gives one has taken it, so that no other hit touches it until builtin_call_release(). */
#pragma once

#include "runtime/core/builtins.h"

/* The low bits of a call's identity stand for its return address, and the rest for the kept registers. */
#define RETURN_ADDRESS_BITS ((UINT64_C(1) << 20) - 1)

/* The groups of @entry are small. */
enum {
    GROUP_OF_THREADS = 1 << 22,
    GROUP_OF_CONTEXTS,
    FIRST_GROUP_OF_CHAINS,
};

/* This lies where a bucket's head would, before the roots. The slot behind it is for calls that find no room.
 */
struct calls_state {
    uint64_t spare_tag;
    uint64_t added_buckets;
    uint64_t has_set_aside;
    uint64_t has_copied_stacks; /* a call that was set aside has ended */
    uint64_t has_coroutines;
};

static inline struct calls_state *calls_state(void)
{
    return region_at(core_settings.calls.start);
}

struct call {
    uint64_t depth; /* how many more calls are filed under this one */
    uint64_t identity;
};

_Static_assert(sizeof(struct call) == CALL_HEAD_BYTES, "the compiler sizes the slots");

static inline struct call *call_at(uint64_t slot)
{
    return region_at(slot >> 32);
}

uint64_t call_tag(int64_t group, int64_t owner, int64_t place);
/* Another tag, that stems from one and a number. */
uint64_t call_tag_with(uint64_t tag, uint64_t number);
uint64_t call_identity(struct context *context, uint64_t convention, uint64_t return_address);

/* These give 0 if there is none. The first gives the latest call with the tag, whichever that is. */
uint64_t calls_take(uint64_t tag);
uint64_t calls_find(uint64_t tag, uint64_t identity);
/* For a new call. If there is no room, what is put in the slot is lost. */
uint64_t calls_open(uint64_t tag, uint64_t identity);
/* Copies the call to a slot with this tag, which it gives, and frees the old one. */
uint64_t calls_move(uint64_t slot, uint64_t tag);
/* Takes a call out of the way of the next with its tag. calls_find() still finds it. */
void calls_set_aside(uint64_t slot, uint64_t tag);
void calls_copy_values(uint64_t into, uint64_t from);

/* coroutines.c */
uint64_t coroutine_current(struct context *context);
