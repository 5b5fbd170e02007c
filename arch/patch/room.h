/* Making room for jumps in one file: which instructions move, given the addresses of the sites.
 *
 * This is the slow part of patching, and knows nothing of the script, so its result is cached. */
#pragma once

#include "debuginfo/code/frames.h"

enum move_role {
    MOVE_WITH_JUMP, /* moves, and leaves a jump to its copy */
    MOVE_INSIDE,    /* moves */
    MOVE_AIMED,     /* a branch that stays, and is pointed at its target's copy */
};

enum move_flag {
    MOVE_DISPATCHES = 1 << 0, /* an indirect jump that must look for the copy of its target */
    MOVE_DISPATCHED = 1 << 1, /* a target that it looks for */
    MOVE_OPTIONAL = 1 << 2,   /* has no site, and needs a jump only if other bytes suit the one before it */
    MOVE_BRAKES = 1 << 3,     /* its copy starts with a brake: see struct trampolines */
    MOVE_AFTER_PAD = 1 << 4,  /* the instruction before it is a landing pad, which stays but has a copy too */
    MOVE_FLAGS_DEAD = 1 << 5, /* it is a site after which the program overwrites the flags; x86-64 only */
};

struct move {
    uint64_t address;
    uint64_t function; /* its start */
    int32_t island;    /* the distance to it, if the jump's place has room only for a short jump */
    uint8_t length;    /* the bytes that the jump can have, up to those of a whole one */
    uint8_t role;
    uint16_t flags;
};

typedef VECTOR(struct move) move_list;

/* The size of a whole jump, and how far from its instruction a move can change any byte */
extern const uint64_t ROOM_JUMP_BYTES, ROOM_MOVE_REACH;

/* `sites` are sorted, and so is the result. A site that is not in it cannot be patched. Without
 * `searches_file`, the sites must be at the starts of functions that nothing enters from afar. */
move_list room_make(struct arena *arena, const struct elf_file *file, const address_list *sites,
                    bool searches_file);
/* Why a site is not among the moves. */
const char *room_obstacle(const struct elf_file *file, uint64_t address);
/* NULL unless the instruction at `address` moves. */
const struct move *room_find(const move_list *moves, uint64_t address);
