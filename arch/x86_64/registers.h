/* The three ways in which x86-64's registers are numbered. It is freestanding. */
#pragma once

/* Indexes into struct pt_regs. */
enum saved_register {
    SAVED_R15,
    SAVED_R14,
    SAVED_R13,
    SAVED_R12,
    SAVED_RBP,
    SAVED_RBX,
    SAVED_R11,
    SAVED_R10,
    SAVED_R9,
    SAVED_R8,
    SAVED_RAX,
    SAVED_RCX,
    SAVED_RDX,
    SAVED_RSI,
    SAVED_RDI,
    SAVED_ORIG_RAX,
    SAVED_RIP,
    SAVED_CS,
    SAVED_FLAGS,
    SAVED_RSP,
};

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
    DWARF_R10,
    DWARF_R11,
    DWARF_R14 = 14,
    DWARF_RETURN_ADDRESS = 16,
    DWARF_XMM0,
};

/* In a struct operand, registers have the numbers that instructions give them. */
enum {
    REGISTER_RAX = 0,
    REGISTER_RDX = 2,
    REGISTER_RSP = 4,
    REGISTER_RSI = 6,
    REGISTER_RDI = 7,
    REGISTER_COUNT = 16,
};

/* An exit's condition is this, with the four bits that its instruction has. */
enum {
    CONDITIONAL = 1 << 4
};
