/* arm64's registers. struct pt_regs, DWARF, instructions and a struct operand all give x0 to x30 their own
 * numbers, and the stack pointer 31. It is freestanding. */
#pragma once

enum saved_register {
    SAVED_X0 = 0,
    SAVED_X8 = 8,   /* a system call's number, or the address of a result in memory */
    SAVED_X16 = 16, /* these two are free between functions */
    SAVED_X17 = 17,
    SAVED_X19 = 19, /* the first that a function must keep */
    SAVED_X27 = 27, /* the scratch register of Go's assembler */
    SAVED_X28 = 28, /* the last of those, and Go's goroutine */
    SAVED_X29 = 29, /* the frame pointer */
    SAVED_X30 = 30, /* the link register */
    SAVED_STACK_POINTER = 31,
    SAVED_PROGRAM_COUNTER = 32,
    SAVED_PSTATE = 33,
};

enum {
    REGISTER_SP = SAVED_STACK_POINTER,
    REGISTER_COUNT = 32,
    DWARF_V0 = 64,
    INSTRUCTION_BYTES = 4,
};

/* Pointer authentication keeps a signature in the bits that addresses do not use. */
#define WITHOUT_SIGNATURE(address) ((address) & 0xffffffffffffU)

/* What a conditional branch asks. The *detail* says more. */
enum condition_test {
    TEST_NOTHING,
    TEST_FLAGS, /* by bits 1 to 3 of the instruction's condition */
    TEST_ZERO,  /* whether a register is 0, but for so many of its high bits */
    TEST_BIT,   /* whether that bit of it is 0 */
};

/* The fields of an exit's condition */
enum {
    CONDITION_IS_NEGATED = 1,
    CONDITION_TEST_SHIFT = 1,
    CONDITION_TEST_MASK = 3,
    CONDITION_DETAIL_SHIFT = 3,
    CONDITION_DETAIL_MASK = 63,
    CONDITION_REGISTER_SHIFT = 9,
    CONDITION_REGISTER_MASK = 31,
};
