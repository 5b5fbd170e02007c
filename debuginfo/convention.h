/* Where x86-64's System V calling convention puts a function's parameters and its result. Registers have
 * DWARF's numbers. */
#pragma once

#include "debuginfo/debug_file.h"

enum dwarf_register {
    DWARF_RAX,
    DWARF_RDX,
    DWARF_RCX,
    DWARF_RBX,
    DWARF_RSI,
    DWARF_RDI,
    DWARF_RBP,
    DWARF_RSP,
    DWARF_R8,
    DWARF_R9,
    DWARF_R14 = 14,
    DWARF_RETURN_ADDRESS = 16,
    DWARF_XMM0,
};

struct passing {
    enum {
        PASSED_UNKNOWN,
        PASSED_IN_REGISTERS,
        PASSED_ON_STACK,
    } way;
    bool by_reference;     /* what is passed is its address */
    int registers[2];      /* for each of its words, or -1 */
    uint64_t stack_offset; /* from the stack pointer at the entry */
};

/* `parameter` is a child of `function`, which has code. The answer is unknown where the compiler has not kept
 * to the convention. */
struct passing convention_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter);
struct passing convention_result(const struct ctype *type);
