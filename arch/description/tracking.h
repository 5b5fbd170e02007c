/* For reading a prologue: where the bytes in the registers and on the stack were at the function's entry. */
#pragma once

#include "debuginfo/convention.h"

enum {
    TRACKED_BYTES = 16,
    TRACKED_REGISTERS = 32,
    LONGEST_PROLOGUE = 500, /* in instructions */
};

/* Of a register. The `offset` of a byte is not used here. */
struct contents {
    struct spilled_byte bytes[TRACKED_BYTES];
};

/* The stack. Its offsets are from the stack pointer at the entry. */
struct tracking {
    struct arena *arena;
    int64_t first_argument;
    int sp, frame_pointer; /* numbers of general registers */
    /* Those that point into the stack, and where */
    bool is_address[TRACKED_REGISTERS];
    int64_t addresses[TRACKED_REGISTERS];
    struct prologue found;
};

struct contents contents_unknown(void);
/* The word that is passed in a register, by DWARF's number. */
struct contents contents_of(int place);
/* Only its first bytes stay known. */
struct contents contents_cut(struct contents contents, unsigned size);

struct tracking tracking_start(struct arena *arena, const struct arch *arch, int sp, int frame_pointer);
struct contents tracking_load(const struct tracking *stack, int64_t offset, unsigned size);
void tracking_store(struct tracking *stack, int64_t offset, unsigned size, struct contents contents);
/* The frame is set up now. */
void tracking_note_frame(struct tracking *stack);
/* `is_early` if a branch has come before the prologue's end. */
struct prologue tracking_finish(struct tracking *stack, bool is_early);
