/* Where the machine's calling convention puts a function's parameters and its result. Registers have
 * DWARF's numbers. */
#pragma once

#include "debuginfo/debug_file.h"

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
static inline struct passing convention_parameter(struct debug_file *file, Dwarf_Die *function,
                                                  const Dwarf_Die *parameter)
{
    return file->arch->calls.parameter(file, function, parameter);
}

static inline struct passing convention_result(const struct debug_file *file, const struct ctype *type)
{
    return file->arch->calls.result(type);
}
