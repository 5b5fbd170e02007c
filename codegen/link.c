/* The objects come from LLVM and from our own build, so they are trusted to be well formed. */
#include "codegen/link.h"

#include <elf.h>
#include <string.h>

#include "support/map.h"

#define NOT_PLACED UINT64_MAX

struct object {
    const char *bytes;
    const Elf64_Shdr *sections;
    size_t section_count;
    uint64_t *places; /* of each section in the image */
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *names;
};

struct linker {
    struct arena *arena;
    const struct arch *arch;
    struct buffer code;
    struct map symbols; /* to struct bundle_symbol */
    struct bundle_image *image;
    struct problem *problem;
};

static bool place_sections(struct linker *linker, struct object *object)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->bytes;
    object->sections = (const Elf64_Shdr *)(object->bytes + header->e_shoff);
    object->section_count = header->e_shnum;
    object->places = arena_array(linker->arena, uint64_t, object->section_count);
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        object->places[i] = NOT_PLACED;
        if (section->sh_type == SHT_SYMTAB) {
            object->symbols = (const Elf64_Sym *)(object->bytes + section->sh_offset);
            object->symbol_count = section->sh_size / sizeof(Elf64_Sym);
            object->names = object->bytes + object->sections[section->sh_link].sh_offset;
        }
        if (section->sh_flags & SHF_WRITE && section->sh_size)
            return problem_set(linker->problem, "internal error: it cannot link the handlers' writable data");
        if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC))
            continue;
        buffer_align(&linker->code, section->sh_addralign);
        object->places[i] = linker->code.length;
        buffer_append(&linker->code, object->bytes + section->sh_offset, section->sh_size);
    }
    return true;
}

static struct bundle_symbol *define(struct linker *linker, const char *name, uint64_t offset)
{
    struct bundle_symbol *symbol =
        arena_copy(linker->arena, &(struct bundle_symbol){name, offset}, sizeof *symbol);
    map_put(linker->arena, &linker->symbols, name, symbol);
    return symbol;
}

/* The image keeps only the names that a runtime looks up. */
static bool is_entry(const char *name)
{
    return strncmp(name, "script_", strlen("script_")) == 0 || strncmp(name, "agent_", strlen("agent_")) == 0;
}

static void export_symbols(struct linker *linker, const struct object *object)
{
    for (size_t i = 0; i < object->symbol_count; i++) {
        const Elf64_Sym *symbol = &object->symbols[i];
        if (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_shndx >= object->section_count)
            continue;
        const char *name = object->names + symbol->st_name;
        const struct bundle_symbol *defined =
            define(linker, name, object->places[symbol->st_shndx] + symbol->st_value);
        if (is_entry(name))
            vector_push(linker->arena, &linker->image->symbols, *defined);
    }
}

static bool apply(struct linker *linker, const struct object *object, const Elf64_Rela *relocation,
                  uint64_t section)
{
    const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
    const char *name = object->names + symbol->st_name;
    const struct bundle_symbol *external = map_get(&linker->symbols, name);
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    if (symbol->st_shndx == SHN_UNDEF && !external)
        return problem_set(linker->problem, "internal error: it cannot link '%s', which is undefined", name);
    uint64_t target = symbol->st_shndx == SHN_UNDEF ? external->offset
                                                    : object->places[symbol->st_shndx] + symbol->st_value;
    uint64_t place = section + relocation->r_offset;
    return linker->arch->elf.relocate(type, linker->code.bytes + place, place,
                                      target + (uint64_t)relocation->r_addend) ||
           problem_set(linker->problem, "internal error: it cannot link '%s' (relocation %u)", name, type);
}

static bool relocate(struct linker *linker, const struct object *object)
{
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if (section->sh_type != SHT_RELA || object->places[section->sh_info] == NOT_PLACED)
            continue;
        const Elf64_Rela *relocations = (const Elf64_Rela *)(object->bytes + section->sh_offset);
        for (size_t j = 0; j < section->sh_size / sizeof *relocations; j++)
            if (!apply(linker, object, &relocations[j], object->places[section->sh_info]))
                return false;
    }
    return true;
}

bool link_image(struct arena *arena, const struct arch *arch, const struct bundle_bytes *files, size_t count,
                struct bundle_image *image, struct problem *problem)
{
    struct linker linker = {.arena = arena, .arch = arch, .image = image, .problem = problem};
    struct object *objects = arena_array(arena, struct object, count);
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) {
        objects[i].bytes = files[i].bytes;
        ok = place_sections(&linker, &objects[i]);
        if (ok)
            export_symbols(&linker, &objects[i]);
    }
    image->code.size = linker.code.length;
    define(&linker, "region", image_region_distance(image));
    for (size_t i = 0; i < count && ok; i++)
        ok = relocate(&linker, &objects[i]);
    image->code.bytes = buffer_finish(&linker.code, arena);
    return ok;
}
