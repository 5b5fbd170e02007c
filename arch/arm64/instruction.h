/* Reading arm64's instructions, each of which is one word. This has those that refer to an address by its
 * distance, and those that change the flow of control. The Arm Architecture Reference Manual has the
 * encodings.
 */
#pragma once

#include <string.h>

#include "arch/arm64/registers.h"
#include "debuginfo/elf_file.h"

enum instruction_kind {
    INSTRUCTION_OTHER,
    INSTRUCTION_JUMP,          /* b */
    INSTRUCTION_CALL,          /* bl */
    INSTRUCTION_IF_FLAGS,      /* b.cond and bc.cond */
    INSTRUCTION_IF_ZERO,       /* cbz and cbnz */
    INSTRUCTION_IF_BIT,        /* tbz and tbnz */
    INSTRUCTION_ADDRESS,       /* adr and adrp */
    INSTRUCTION_LITERAL,       /* a load or a prefetch from near the code */
    INSTRUCTION_INDIRECT_JUMP, /* these three may also check a signature */
    INSTRUCTION_INDIRECT_CALL,
    INSTRUCTION_RETURN,
};

struct instruction {
    uint64_t address;
    uint32_t word;
    enum instruction_kind kind;
    uint64_t target; /* the address that it refers to, or 0 */
};

static inline uint32_t bits_of(uint32_t word, unsigned shift, unsigned count)
{
    return word >> shift & ((UINT32_C(1) << count) - 1);
}

static inline int64_t signed_bits_of(uint32_t word, unsigned shift, unsigned count)
{
    int64_t sign = INT64_C(1) << (count - 1);
    return (bits_of(word, shift, count) ^ sign) - sign;
}

static inline struct instruction instruction_decode(uint64_t address, uint32_t word)
{
    /* The last two give the place of a distance in instructions. */
    static const struct {
        uint32_t mask, value;
        enum instruction_kind kind;
        unsigned shift, count;
    } FORMS[] = {
        {0xfc000000, 0x14000000, INSTRUCTION_JUMP, 0, 26},
        {0xfc000000, 0x94000000, INSTRUCTION_CALL, 0, 26},
        {0xff000000, 0x54000000, INSTRUCTION_IF_FLAGS, 5, 19},
        {0x7e000000, 0x34000000, INSTRUCTION_IF_ZERO, 5, 19},
        {0x7e000000, 0x36000000, INSTRUCTION_IF_BIT, 5, 14},
        {0x3b000000, 0x18000000, INSTRUCTION_LITERAL, 5, 19},
        {0xfefff000, 0xd61f0000, INSTRUCTION_INDIRECT_JUMP, 0, 0},
        {0xfefff000, 0xd63f0000, INSTRUCTION_INDIRECT_CALL, 0, 0},
        {0xfffff000, 0xd65f0000, INSTRUCTION_RETURN, 0, 0},
    };
    if ((word & 0x1f000000) == 0x10000000) {
        uint64_t distance = (uint64_t)(signed_bits_of(word, 5, 19) * 4 + bits_of(word, 29, 2));
        return (struct instruction){address, word, INSTRUCTION_ADDRESS,
                                    word >> 31 ? ((address >> 12) + distance) << 12 : address + distance};
    }
    for (size_t i = 0; i < COUNT_OF(FORMS); i++)
        if ((word & FORMS[i].mask) == FORMS[i].value)
            return (struct instruction){
                address, word, FORMS[i].kind,
                FORMS[i].count ? address + (uint64_t)(signed_bits_of(word, FORMS[i].shift, FORMS[i].count) *
                                                      INSTRUCTION_BYTES)
                               : 0};
    return (struct instruction){.address = address, .word = word};
}

/* False if the file has none there. */
static inline bool instruction_read(const struct elf_file *file, uint64_t address,
                                    struct instruction *instruction)
{
    size_t size = 0;
    uint32_t word;
    const uint8_t *bytes = elf_file_bytes_at(file, address, &size);
    if (!bytes || size < sizeof word || address % sizeof word)
        return false;
    memcpy(&word, bytes, sizeof word);
    *instruction = instruction_decode(address, word);
    return true;
}
