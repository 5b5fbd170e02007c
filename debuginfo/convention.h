/* Where the calling convention of a function's language puts its parameters and its result. Registers have
 * DWARF's numbers. */
#pragma once

#include "abi/builtin_numbers.h"
#include "debuginfo/debug_file.h"
#include "debuginfo/elf_file.h"

enum {
    MOST_PASSED_PARTS = 32,
    /* In place of a register */
    PASSED_ON_STACK = -1,
    PASSED_NOWHERE = -2,
};

/* Some bytes of a value. */
struct passed_part {
    uint64_t offset, size;
    int place;     /* a register, or PASSED_ON_STACK */
    uint64_t from; /* the first byte in that register, or the distance from the stack pointer at the entry */
};

struct passing {
    bool is_known;
    bool by_reference; /* what is passed is its address */
    size_t count;
    struct passed_part parts[MOST_PASSED_PARTS]; /* by offset */
};

static inline void passing_add(struct passing *passing, struct passed_part part)
{
    passing->is_known &= passing->count < MOST_PASSED_PARTS;
    if (passing->is_known)
        passing->parts[passing->count++] = part;
}

/* `parameter` is a child of `function`, which has code. In Go it may be a result. The answer is unknown where
 * the compiler has not kept to the convention, or the language promises none. */
static inline struct passing convention_parameter(struct debug_file *file, enum convention convention,
                                                  Dwarf_Die *function, const Dwarf_Die *parameter)
{
    const struct arch_calls *calls = &file->arch->calls;
    return convention == CONVENTION_C
               ? calls->parameter(file, function, parameter)
               : calls->go_parameter(file, function, parameter, convention == CONVENTION_GO);
}

static inline struct passing convention_result(struct debug_file *file, Dwarf_Die *function)
{
    return file->arch->calls.result(file, function);
}

/* A byte that a function has stored in its frame, and where that was at its entry. */
struct spilled_byte {
    int64_t offset; /* from the stack pointer at the entry, as all here are */
    int place;      /* as in a struct passed_part, or PASSED_NOWHERE */
    uint64_t from;
};

/* What a function does before its first branch. */
struct prologue {
    bool is_complete; /* no branch comes before its frame is set up */
    bool has_frame_pointer;
    int64_t sp, frame_pointer;
    VECTOR(struct spilled_byte) bytes; /* in the order of storing */
};

/* `end` is where the frame has been set up. */
static inline struct prologue convention_read_prologue(struct arena *arena, const struct elf_file *elf,
                                                       uint64_t entry, uint64_t end)
{
    return elf->arch->calls.read_prologue(arena, elf, entry, end);
}
