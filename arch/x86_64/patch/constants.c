#include "arch/patch/constants.h"

#include <string.h>

#include "arch/x86_64/patch/flow.h"

/* The start of the `mov` that ends at this address, or 0. */
static uint64_t move_that_ends_at(const struct elf_file *file, uint64_t end)
{
    struct frame frame;
    struct instruction instruction;
    if (!frame_find(file, end - 1, &frame))
        return 0;
    for (uint64_t at = frame.start; at < end && flow_read(file, at, &instruction); at += instruction.length)
        if (at + instruction.length == end && instruction.mnemonic == ZYDIS_MNEMONIC_MOV)
            return at;
    return 0;
}

address_list constant_find_loads(struct arena *arena, const struct elf_file *file, uint32_t number)
{
    address_list loads = {0};
    vector_each(segment, &file->segments) {
        size_t size = 0;
        bool is_code = segment->p_type == PT_LOAD && segment->p_flags & PF_X;
        const uint8_t *code = is_code ? elf_file_bytes_at(file, segment->p_vaddr, &size) : NULL;
        for (const uint8_t *next = code;
             next && (next = memmem(next, size - (size_t)(next - code), &number, sizeof number)); next++) {
            uint64_t load =
                move_that_ends_at(file, segment->p_vaddr + (uint64_t)(next - code) + sizeof number);
            if (load)
                vector_push(arena, &loads, load);
        }
    }
    return loads;
}
