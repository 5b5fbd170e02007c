/* Where a marker's argument is at one site, read from text such as `-4@PLACE`: a signed value of four bytes.
 * PLACE is in the machine's assembler syntax. On every machine, a `$` marks a constant. */
#pragma once

#include "abi/common.h"
#include "debuginfo/elf_file.h"
#include "support/buffer.h"

/* A symbol for address 0 of the file, which sites on functions use. */
#define LOAD_BIAS ".bias"

enum operand_kind {
    OPERAND_UNREADABLE,
    OPERAND_CONSTANT,
    OPERAND_REGISTER,
    OPERAND_VECTOR, /* the low bits of a vector register */
    OPERAND_MEMORY,
};

/* Otherwise a register has the machine's own number, below its Description's `operand_count`. */
enum {
    REGISTER_NONE = -1
};

struct operand {
    enum operand_kind kind;
    int size; /* 1, 2, 4 or 8 */
    bool is_signed, is_float;
    bool is_high_byte;      /* the value is bits 8 to 15 of the register */
    bool in_file;           /* `number` is an address in the file, which the loader moves */
    int base, index, scale; /* the last is a power of two, up to 16 */
    enum index_width index_width;
    int64_t number; /* the constant or displacement */
};

/* For a marker whose text has only pointers, each in a register: what its operands really are. */
struct indirect_operands {
    size_t argument_count; /* any further operands are not for scripts */
    struct indirect_operand {
        enum {
            INDIRECT_NONE,
            INDIRECT_POINTER, /* the pointer itself */
            INDIRECT_WORD,    /* a word behind it */
        } kind;
        size_t pointer; /* which of the text's */
        int64_t offset;
        bool is_float;
    } items[MAX_OPERANDS];
};

size_t marker_operand_count(const struct marker *marker);
/* How many operands it has, their sizes and which are floats, packed as abi/common.h says. */
uint64_t marker_signature(const struct marker *marker);
/* `number` counts from 0. An operand that is absent or cannot be understood is OPERAND_UNREADABLE. */
struct operand marker_operand(const struct elf_file *file, const struct marker *marker, size_t number);
/* Cuts a value to the operand's size, and extends it by its sign. */
int64_t operand_extend(const struct operand *operand, int64_t value);
/* These append the signature, and the name, provider and point, between which `context.site` points. NULL
 * gives zeros and empty strings. */
void marker_add_signature(struct buffer *out, const struct marker *marker);
void marker_add_names(struct buffer *out, const struct marker *marker);
