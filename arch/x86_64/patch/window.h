/* Chooses the instructions to move out of the way of a jump.
 *
 * A window is a run of at least five bytes that includes the site. Its first instruction is replaced by a
 * jump to a trampoline, which has copies of them all. Windows are recorded in each instruction's `cover`. */
#pragma once

#include "arch/x86_64/patch/flow.h"

enum {
    JUMP_LENGTH = 5,
    SHORT_JUMP_LENGTH = 2,
    SHORT_JUMP_REACH = 127
};

/* A window that reaches its trampoline by way of an island. */
struct hop {
    uint64_t window, island;
};

typedef VECTOR(struct hop) hop_list;

/* False if there is no safe window of `length` bytes. The function is then unchanged. */
bool window_cover(struct function_flow *function, const struct instruction *site, size_t length);

/* The same for a short jump. It takes in a site of one byte that follows, which alone would have room for
 * none. */
bool window_cover_for_hop(struct function_flow *function, const struct instruction *site);
/* Gives the site the longest window that it can have, which overlap.h makes do with. It never fails. */
void window_cover_short(struct function_flow *function, struct instruction *site);
/* If it can, starts a window that has no site, so that its bytes can be changed to suit a short one. */
void window_cover_optional(struct function_flow *function, struct instruction *start);
/* Keeps later windows from taking this one in. */
void window_reserve(struct function_flow *function, const struct instruction *member);
size_t window_length(const struct function_flow *function, const struct instruction *start);

/* A window too short for a jump takes a short jump to an island: five bytes nearby that nothing runs. This
 * reserves one in `function` that starts within [low, high], and returns its address, or 0. With `by_force`
 * it makes one, by moving ten bytes of instructions. */
uint64_t window_reserve_island(struct function_flow *function, uint64_t low, uint64_t high, bool by_force);
