#include "arch/patch/constants.h"

#include <string.h>

#include "arch/x86_64/patch/flow.h"

/* The address after each place in the file's code that has these bytes. */
static address_list find_ends(struct arena *arena, const struct elf_file *file, const void *bytes,
                              size_t length)
{
    address_list ends = {0};
    vector_each(segment, &file->segments) {
        size_t size = 0;
        bool is_code = segment->p_type == PT_LOAD && segment->p_flags & PF_X;
        const uint8_t *code = is_code ? elf_file_bytes_at(file, segment->p_vaddr, &size) : NULL;
        for (const uint8_t *next = code;
             next && (next = memmem(next, size - (size_t)(next - code), bytes, length)); next++)
            vector_push(arena, &ends, segment->p_vaddr + (uint64_t)(next - code) + length);
    }
    return ends;
}

/* The instruction that has the byte before `end`. False if that is in no function that can be decoded. */
static bool read_before(const struct elf_file *file, uint64_t end, struct instruction *instruction)
{
    struct frame frame;
    if (!frame_find(file, end - 1, &frame))
        return false;
    for (uint64_t at = frame.start; flow_read(file, at, instruction); at += instruction->length)
        if (at + instruction->length >= end)
            return true;
    return false;
}

address_list constant_find_loads(struct arena *arena, const struct elf_file *file, uint32_t number)
{
    address_list loads = {0};
    address_list ends = find_ends(arena, file, &number, sizeof number);
    vector_each(end, &ends) {
        struct instruction load;
        if (read_before(file, *end, &load) && load.address + load.length == *end &&
            load.mnemonic == ZYDIS_MNEMONIC_MOV)
            vector_push(arena, &loads, load.address);
    }
    return loads;
}

bool constant_has_system_call(const struct elf_file *file)
{
    static const uint8_t SYSCALL[] = {0x0f, 0x05};
    struct arena arena = {0};
    address_list ends = find_ends(&arena, file, SYSCALL, sizeof SYSCALL);
    bool has = false;
    vector_each(end, &ends) {
        struct instruction instruction;
        has = has || !read_before(file, *end, &instruction) || instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL;
    }
    arena_free(&arena);
    return has;
}
