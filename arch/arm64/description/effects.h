/* What an instruction does to registers and memory, as far as following values through compiled code needs
 * it. */
#pragma once

#include "arch/arm64/instruction.h"

/* Registers have the numbers of a struct operand here, and the vector registers come after them. */
enum {
    FIRST_VECTOR = REGISTER_COUNT,
    REGISTER_ZERO = FIRST_VECTOR + REGISTER_COUNT,
};

/* Masks of those. Of a rare instruction, too few may be read and too many written. */
struct effects {
    uint64_t read, written;
};

/* A load or store of one or two registers, at a fixed distance from a base. */
struct transfer {
    bool is_load;
    unsigned registers[2], count;
    unsigned size; /* of each, in bytes */
    unsigned base;
    int64_t offset, advance; /* from the base as it was: to the first byte, and to what it becomes */
};

/* `into = from + number`, in 64 bits. That is also how the stack pointer is copied. */
struct addition {
    unsigned into, from;
    int64_t number;
};

static inline uint64_t register_bit(unsigned number)
{
    return number < REGISTER_ZERO ? UINT64_C(1) << number : 0;
}

/* The register that a field names. In the first, 31 is the zero register. */
unsigned general_field(uint32_t word, unsigned shift);
unsigned vector_field(uint32_t word, unsigned shift);

enum {
    FIELD_D = 0, /* the destination, or what a store or a branch reads */
    FIELD_N = 5,
    FIELD_A = 10,
    FIELD_M = 16,
};

static inline bool instruction_is_conditional(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_IF_FLAGS || instruction->kind == INSTRUCTION_IF_ZERO ||
           instruction->kind == INSTRUCTION_IF_BIT;
}

/* Whether the next one can run straight after it, with no call between. */
bool instruction_goes_on(const struct instruction *instruction);
struct effects effects_of(const struct instruction *instruction);
/* These are false for any other instruction. */
bool transfer_decode(uint32_t word, struct transfer *transfer);
bool addition_decode(uint32_t word, struct addition *addition);

/* Finds the last instruction to write a register in the straight code before `address`, no earlier than
 * `start`. */
bool effects_find_writer(const struct elf_file *elf, uint64_t start, uint64_t address, unsigned number,
                         struct instruction *writer);
