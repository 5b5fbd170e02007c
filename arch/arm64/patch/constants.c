#include "arch/patch/constants.h"

#include "arch/arm64/instruction.h"

enum {
    MOST_BETWEEN = 8
};

/* One instruction sets the low half of a register of either width, and a later one puts in the high half. */
static bool follows_low_half(const struct elf_file *file, uint64_t address, uint32_t to, uint32_t number)
{
    struct instruction earlier;
    for (uint64_t i = 1;
         i <= MOST_BETWEEN && instruction_read(file, address - i * INSTRUCTION_BYTES, &earlier); i++)
        if (bits_of(earlier.word, 0, 31) == (0x52800000 | bits_of(number, 0, 16) << 5 | to))
            return true;
    return false;
}

static address_list find_words(struct arena *arena, const struct elf_file *file, uint32_t mask,
                               uint32_t wanted)
{
    address_list places = {0};
    vector_each(segment, &file->segments) {
        size_t size = 0;
        const uint8_t *code = segment->p_type == PT_LOAD && segment->p_flags & PF_X
                                  ? elf_file_bytes_at(file, segment->p_vaddr, &size)
                                  : NULL;
        uint32_t word;
        for (size_t at = 0; code && at + sizeof word <= size; at += sizeof word) {
            memcpy(&word, code + at, sizeof word);
            if ((word & mask) == wanted)
                vector_push(arena, &places, segment->p_vaddr + at);
        }
    }
    return places;
}

address_list constant_find_loads(struct arena *arena, const struct elf_file *file, uint32_t number)
{
    address_list loads = {0};
    address_list high_halves = find_words(arena, file, 0x7fffffe0, 0x72a00000 | number >> 16 << 5);
    vector_each(address, &high_halves) {
        struct instruction high;
        if (instruction_read(file, *address, &high) &&
            follows_low_half(file, *address, bits_of(high.word, 0, 5), number))
            vector_push(arena, &loads, *address);
    }
    return loads;
}

bool constant_has_system_call(const struct elf_file *file)
{
    struct arena arena = {0};
    bool has = find_words(&arena, file, UINT32_MAX, 0xd4000001).count; /* svc #0 */
    arena_free(&arena);
    return has;
}
