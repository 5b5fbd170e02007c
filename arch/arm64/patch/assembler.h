/* Writing arm64's instructions. Registers are numbers. Unless it says otherwise, an operation is on 64 bits.
 */
#pragma once

#include "arch/arm64/instruction.h"
#include "support/buffer.h"

/* 31 is the stack pointer in an address and beside an immediate, and otherwise reads as zero. */
enum {
    X0 = 0,
    X1 = 1,
    X8 = 8,
    X9 = 9,
    X10 = 10,
    X15 = 15,
    X16 = 16,
    X17 = 17,
    X29 = 29,
    X30 = 30,
    SP = 31,
    ZERO = 31,
};

enum {
    WORD = 8,
    LONGEST_NUMBER = 4, /* the instructions that asm_number() may take */
};

struct assembler {
    struct buffer code;
    uint64_t origin;
    bool failed;           /* something could not be encoded, or is out of reach */
    bool reaches_anywhere; /* only the size matters */
};

/* ---- Operations on registers ---- */

enum operation {
    OP_ADD = 0x0b,
    OP_SUBTRACT_SETTING_FLAGS = 0x6b,
};

void asm_word(struct assembler *assembler, uint32_t word);
uint64_t asm_here(const struct assembler *assembler);
/* Either may be the stack pointer. */
void asm_add_number(struct assembler *assembler, int to, int from, int64_t number);
void asm_move(struct assembler *assembler, int to, int from);
void asm_number(struct assembler *assembler, int to, uint64_t number);
/* The right operand is first shifted left. */
void asm_operate(struct assembler *assembler, enum operation operation, int to, int left, int right,
                 unsigned shift);
/* Gives 0 only if one has exactly the bits that the other lacks. */
void asm_compare_inverted(struct assembler *assembler, int to, int left, int right);
void asm_multiply(struct assembler *assembler, int to, int left, int right);
/* Takes `count` bits, from bit `first` on, and extends them. */
void asm_extract(struct assembler *assembler, int to, int from, unsigned first, unsigned count,
                 bool is_signed);
void asm_from_vector(struct assembler *assembler, int to, int vector);
void asm_read_thread_pointer(struct assembler *assembler, int to);
void asm_read_flags(struct assembler *assembler, int to);
void asm_write_flags(struct assembler *assembler, int from);

/* ---- Memory. An offset is a multiple of the size. ---- */

void asm_load(struct assembler *assembler, int to, int base, uint64_t offset, size_t size, bool is_signed);
void asm_store(struct assembler *assembler, int from, int base, uint64_t offset, size_t size);
void asm_load_pair(struct assembler *assembler, int first, int second, int base, int64_t offset);
void asm_store_pair(struct assembler *assembler, int first, int second, int base, int64_t offset);
/* The pair lies at the bottom of so many bytes of the stack. */
void asm_push_pair(struct assembler *assembler, int first, int second, int64_t bytes);
void asm_pop_pair(struct assembler *assembler, int first, int second, int64_t bytes);
/* Adds to the word at `base`, and both acquires and releases. It changes x16 and x17. */
void asm_add_atomically(struct assembler *assembler, int base, int64_t number);

/* ---- Instructions that refer to an address by its distance. Each gives a handle for asm_aim(). ---- */

enum condition {
    IF_LOWER_OR_SAME = 9,
};

size_t asm_jump(struct assembler *assembler);
size_t asm_jump_if(struct assembler *assembler, enum condition condition);
size_t asm_jump_if_zero(struct assembler *assembler, int tested);
size_t asm_jump_unless_zero(struct assembler *assembler, int tested);
/* One of the low 32 */
size_t asm_jump_if_bit(struct assembler *assembler, int tested, unsigned bit, bool value);
size_t asm_address(struct assembler *assembler, int to);
/* Loads the word that is there. */
size_t asm_literal(struct assembler *assembler, int to);
/* Any instruction of those kinds */
size_t asm_relative(struct assembler *assembler, uint32_t word);
void asm_aim(struct assembler *assembler, size_t handle, uint64_t target);
void asm_aim_here(struct assembler *assembler, size_t handle);
bool asm_jump_reaches(uint64_t from, uint64_t to);

/* ---- Branches through a register ---- */

void asm_call(struct assembler *assembler, int target);
void asm_jump_to(struct assembler *assembler, int target);
/* Its target need not be a landing pad. */
void asm_return(struct assembler *assembler, int target);
/* Within 4 GiB. It always takes two instructions. */
void asm_far_address(struct assembler *assembler, int to, uint64_t address);
