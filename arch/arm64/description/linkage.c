/* Calls and jumps whose target the loader supplies: through the linkage table, through a word of the global
 * offset table, or by an indirect function's resolver. */
#include "arch/arm64/description/effects.h"
#include "arch/arm64/description/parts.h"

enum {
    WORD = 8,
    LONGEST_ENTRY = 8, /* in instructions */
};

static bool is_page_address(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_ADDRESS && instruction->word >> 31;
}

static bool loads_word(uint32_t word, struct transfer *load)
{
    return transfer_decode(word, load) && load->is_load && load->count == 1 && load->size == WORD &&
           !load->advance;
}

/* As in `adrp x16, PAGE; ldr x17, [x16, OFFSET]; br x17`. `first` gets the address of the `adrp`. */
static uint64_t find_slot(const struct elf_file *elf, uint64_t start, const struct instruction *branch,
                          uint64_t *first)
{
    struct instruction writer;
    struct transfer load;
    if (!effects_find_writer(elf, start, branch->address, general_field(branch->word, FIELD_N), &writer) ||
        !loads_word(writer.word, &load) ||
        !effects_find_writer(elf, start, writer.address, load.base, &writer) || !is_page_address(&writer))
        return 0;
    *first = writer.address;
    return writer.target + (uint64_t)load.offset;
}

uint64_t arm64_slot_of_branch(const struct elf_file *elf, uint64_t start, const struct instruction *branch)
{
    return find_slot(elf, start, branch, &(uint64_t){0});
}

uint64_t arm64_linkage_slot(const struct elf_file *elf, uint64_t address)
{
    struct instruction step;
    for (uint64_t i = 0; i < LONGEST_ENTRY && instruction_read(elf, address + i * INSTRUCTION_BYTES, &step);
         i++)
        if (step.kind == INSTRUCTION_INDIRECT_JUMP)
            return arm64_slot_of_branch(elf, 0, &step);
    return 0;
}

/* An entry's address is past its landing pad, if it has one. */
linkage_list arm64_linkage_table(struct arena *arena, const struct elf_file *elf)
{
    import_list imports = elf_file_imports(arena, elf);
    linkage_list entries = {0};
    for (const char *const *section = LINKAGE_SECTIONS; *section; section++) {
        uint64_t size = 0;
        uint64_t start = elf_file_section(elf, *section, &size);
        struct instruction step;
        for (uint64_t at = start; at - start < size && instruction_read(elf, at, &step);
             at += INSTRUCTION_BYTES) {
            struct linkage_entry entry = {0};
            if (step.kind == INSTRUCTION_INDIRECT_JUMP)
                entry.name = imports_name(&imports, find_slot(elf, start, &step, &entry.address));
            if (entry.name)
                vector_push(arena, &entries, entry);
        }
    }
    return entries;
}

bool arm64_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch)
{
    struct instruction step;
    if (!instruction_read(elf, address, &step))
        return false;
    bool is_direct =
        step.kind == INSTRUCTION_CALL || step.kind == INSTRUCTION_JUMP || instruction_is_conditional(&step);
    *branch =
        (struct branch){.is_call = step.kind == INSTRUCTION_CALL || step.kind == INSTRUCTION_INDIRECT_CALL,
                        .is_return = step.kind == INSTRUCTION_RETURN,
                        .next = address + INSTRUCTION_BYTES,
                        .destination = is_direct ? step.target : 0};
    if (branch->is_call)
        branch->slot = is_direct ? exits_linkage_slot(elf, step.target) : arm64_slot_of_branch(elf, 0, &step);
    return true;
}

/* The address in the file that a word has once it is loaded, or 0. */
static uint64_t pointer_at(const struct elf_file *elf, uint64_t slot)
{
    uint64_t size = 0;
    size_t available;
    const uint8_t *bytes = elf_file_bytes_at(elf, elf_file_section(elf, ".rela.dyn", &size), &available);
    Elf64_Rela entry;
    for (uint64_t at = 0; size <= available && at + sizeof entry <= size; at += sizeof entry) {
        memcpy(&entry, bytes + at, sizeof entry);
        if (entry.r_offset == slot)
            return ELF64_R_TYPE(entry.r_info) == R_AARCH64_RELATIVE ? (uint64_t)entry.r_addend : 0;
    }
    uint64_t pointer = 0;
    bytes = elf_file_bytes_at(elf, slot, &available);
    if (available >= sizeof pointer)
        memcpy(&pointer, bytes, sizeof pointer);
    return pointer;
}

/* `pages` has what the last `adrp` into each register gave. The address that this instruction completes, or
 * 0. */
static uint64_t address_made(const struct elf_file *elf, const struct instruction *step, uint64_t *pages)
{
    struct addition addition;
    struct transfer load;
    if (is_page_address(step))
        pages[bits_of(step->word, FIELD_D, 5)] = step->target;
    else if (step->kind == INSTRUCTION_ADDRESS)
        return step->target;
    else if (addition_decode(step->word, &addition) && pages[addition.from])
        return pages[addition.from] + (uint64_t)addition.number;
    else if (loads_word(step->word, &load) && pages[load.base])
        return pointer_at(elf, pages[load.base] + (uint64_t)load.offset);
    return 0;
}

address_list arm64_resolver_choices(struct arena *arena, const struct elf_file *elf,
                                    const struct function_outline *resolver)
{
    address_list choices = {0};
    uint64_t pages[REGISTER_COUNT] = {0};
    bool decides = false;
    vector_each(range, &resolver->ranges) {
        struct instruction step;
        for (uint64_t at = range->start; at < range->end && instruction_read(elf, at, &step);
             at += INSTRUCTION_BYTES) {
            decides |= instruction_is_conditional(&step) || (step.word & 0x7fe00c00) == 0x1a800000; /* csel */
            exits_note_choice(arena, elf, &choices, address_made(elf, &step, pages));
        }
    }
    return decides && choices.count == 1 ? (address_list){0} : choices;
}
