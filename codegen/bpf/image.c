/* The object comes from LLVM, so it is trusted to be well formed. abi/kernel.h describes the result. */
#include <elf.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "codegen/bpf/bpf.h"

struct object {
    const char *bytes;
    const Elf64_Shdr *text, *relocations, *symbols, *names;
};

static struct object read_object(const char *bytes)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)bytes;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(bytes + header->e_shoff);
    struct object object = {bytes, sections, sections, sections, sections}; /* section 0 is empty */
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_flags & SHF_EXECINSTR)
            object.text = section;
        if (section->sh_type == SHT_REL && sections[section->sh_info].sh_flags & SHF_EXECINSTR)
            object.relocations = section;
        if (section->sh_type == SHT_SYMTAB) {
            object.symbols = section;
            object.names = &sections[section->sh_link];
        }
    }
    return object;
}

static int compare_symbols(const void *left, const void *right)
{
    uint64_t a = ((const struct bundle_symbol *)left)->offset;
    uint64_t b = ((const struct bundle_symbol *)right)->offset;
    return (a > b) - (a < b);
}

static bool refer_to(const struct bundle_image *image, struct bpf_insn *instruction, uint64_t offset)
{
    const struct bundle_symbol *symbol = bsearch(&(struct bundle_symbol){NULL, offset}, image->symbols.items,
                                                 image->symbols.count, sizeof *symbol, compare_symbols);
    instruction->imm = symbol ? (int32_t)(symbol - image->symbols.items) : 0;
    return symbol;
}

static bool is_function_call(const struct bpf_insn *instruction)
{
    return instruction->code == (BPF_JMP | BPF_CALL) && instruction->src_reg == BPF_PSEUDO_CALL;
}

bool image_from_object(struct arena *arena, struct bundle_bytes file, struct bundle_image *image,
                       struct problem *problem)
{
    struct object object = read_object(file.bytes);
    const Elf64_Sym *symbols = (const Elf64_Sym *)(file.bytes + object.symbols->sh_offset);
    const char *names = file.bytes + object.names->sh_offset;
    for (size_t i = 0; i < object.symbols->sh_size / sizeof *symbols; i++)
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC)
            vector_push(arena, &image->symbols,
                        (struct bundle_symbol){names + symbols[i].st_name, symbols[i].st_value});
    if (!image->symbols.items)
        return problem_set(problem, "internal error: the BPF object has no functions");
    qsort(image->symbols.items, image->symbols.count, sizeof *image->symbols.items, compare_symbols);

    size_t count = object.text->sh_size / sizeof(struct bpf_insn);
    struct bpf_insn *code = arena_copy(arena, file.bytes + object.text->sh_offset, object.text->sh_size);
    const Elf64_Sym **targets = arena_array(arena, const Elf64_Sym *, count);
    const Elf64_Rel *relocations = (const Elf64_Rel *)(file.bytes + object.relocations->sh_offset);
    for (size_t i = 0; i < object.relocations->sh_size / sizeof *relocations; i++)
        targets[relocations[i].r_offset / sizeof *code] = &symbols[ELF64_R_SYM(relocations[i].r_info)];

    for (size_t i = 0; i < count; i++) {
        const Elf64_Sym *target = targets[i];
        bool ok = true;
        if (target && target->st_shndx == SHN_UNDEF) {
            code[i].src_reg = BPF_PSEUDO_MAP_VALUE;
            bool is_programs = strcmp(names + target->st_name, PROGRAMS_REGION_SYMBOL) == 0;
            code[i].imm = is_programs ? BPF_PROGRAMS_REGION : BPF_OWN_REGION;
            ok = is_programs || strcmp(names + target->st_name, "region") == 0;
        } else if (is_function_call(&code[i])) {
            ok = refer_to(image, &code[i],
                          (target ? target->st_value : i * sizeof *code) +
                              (uint64_t)(code[i].imm + 1) * sizeof *code);
        } else if (target) {
            code[i].src_reg = BPF_PSEUDO_FUNC;
            ok = ELF64_ST_TYPE(target->st_info) == STT_FUNC && refer_to(image, &code[i], target->st_value);
        }
        if (!ok)
            return problem_set(problem, "internal error: cannot link '%s' for BPF",
                               target ? names + target->st_name : "a call");
    }
    image->code = (struct bundle_bytes){(const char *)code, object.text->sh_size};
    return true;
}
