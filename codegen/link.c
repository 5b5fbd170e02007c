/* The objects come from LLVM and from our own build, so they are trusted to be well formed.
 *
 * The core has a section for each function and constant. Only those that an entry leads to are linked in,
 * since the agent is copied into every traced program. */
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
    bool *is_needed;
    const Elf64_Shdr **relocations; /* of each section, or NULL */
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *names;
};

struct definition {
    struct object *object;
    const Elf64_Sym *symbol;
};

struct linker {
    struct arena *arena;
    const struct arch *arch;
    struct buffer code;
    struct map definitions; /* of global names */
    struct bundle_image *image;
    struct problem *problem;
};

static bool is_defined(const struct object *object, const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < object->section_count;
}

static bool is_global(const struct object *object, const Elf64_Sym *symbol)
{
    return ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && is_defined(object, symbol);
}

static bool read_object(struct linker *linker, struct object *object)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->bytes;
    object->sections = (const Elf64_Shdr *)(object->bytes + header->e_shoff);
    object->section_count = header->e_shnum;
    object->places = arena_array(linker->arena, uint64_t, object->section_count);
    object->is_needed = arena_array(linker->arena, bool, object->section_count);
    object->relocations = arena_array(linker->arena, const Elf64_Shdr *, object->section_count);
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if (section->sh_type == SHT_SYMTAB) {
            object->symbols = (const Elf64_Sym *)(object->bytes + section->sh_offset);
            object->symbol_count = section->sh_size / sizeof(Elf64_Sym);
            object->names = object->bytes + object->sections[section->sh_link].sh_offset;
        }
        if (section->sh_type == SHT_RELA)
            object->relocations[section->sh_info] = section;
        if (section->sh_flags & SHF_WRITE && section->sh_size)
            return problem_set(linker->problem, "internal error: it cannot link the handlers' writable data");
    }
    for (const Elf64_Sym *symbol = object->symbols; symbol < object->symbols + object->symbol_count; symbol++)
        if (is_global(object, symbol))
            map_put(
                linker->arena, &linker->definitions, object->names + symbol->st_name,
                arena_copy(linker->arena, &(struct definition){object, symbol}, sizeof(struct definition)));
    return true;
}

/* Its symbol is NULL if no object defines it. */
static struct definition find_target(const struct linker *linker, struct object *object,
                                     const Elf64_Rela *relocation)
{
    const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
    if (is_defined(object, symbol))
        return (struct definition){object, symbol};
    const struct definition *external = map_get(&linker->definitions, object->names + symbol->st_name);
    return external ? *external : (struct definition){0};
}

static size_t list_relocations(const struct object *object, size_t section, const Elf64_Rela **relocations)
{
    const Elf64_Shdr *table = object->relocations[section];
    *relocations = table ? (const Elf64_Rela *)(object->bytes + table->sh_offset) : NULL;
    return table ? table->sh_size / sizeof **relocations : 0;
}

static void mark_needed(const struct linker *linker, struct object *object, size_t section)
{
    if (object->is_needed[section])
        return;
    object->is_needed[section] = true;
    const Elf64_Rela *relocations;
    for (size_t i = 0, count = list_relocations(object, section, &relocations); i < count; i++) {
        struct definition target = find_target(linker, object, &relocations[i]);
        if (target.symbol)
            mark_needed(linker, target.object, target.symbol->st_shndx);
    }
}

/* The image keeps only the names that a runtime looks up. */
static bool is_entry(const char *name)
{
    return strncmp(name, "script_", strlen("script_")) == 0 || strncmp(name, "agent_", strlen("agent_")) == 0;
}

static void mark_entries(const struct linker *linker, struct object *object)
{
    for (const Elf64_Sym *symbol = object->symbols; symbol < object->symbols + object->symbol_count; symbol++)
        if (is_global(object, symbol) && is_entry(object->names + symbol->st_name))
            mark_needed(linker, object, symbol->st_shndx);
}

static void place_sections(struct linker *linker, const struct object *object)
{
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        object->places[i] = NOT_PLACED;
        if (!object->is_needed[i] || section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC))
            continue;
        buffer_align(&linker->code, section->sh_addralign);
        object->places[i] = linker->code.length;
        buffer_append(&linker->code, object->bytes + section->sh_offset, section->sh_size);
    }
}

static uint64_t place_of(struct definition definition)
{
    return definition.object->places[definition.symbol->st_shndx] + definition.symbol->st_value;
}

static void export_entries(const struct linker *linker, struct object *object)
{
    for (const Elf64_Sym *symbol = object->symbols; symbol < object->symbols + object->symbol_count;
         symbol++) {
        const char *name = object->names + symbol->st_name;
        if (is_global(object, symbol) && is_entry(name))
            vector_push(linker->arena, &linker->image->symbols,
                        (struct bundle_symbol){name, place_of((struct definition){object, symbol})});
    }
}

static bool apply(struct linker *linker, struct object *object, const Elf64_Rela *relocation,
                  uint64_t section)
{
    const char *name = object->names + object->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
    struct definition definition = find_target(linker, object, relocation);
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    if (!definition.symbol && strcmp(name, "region") != 0)
        return problem_set(linker->problem, "internal error: it cannot link '%s', which is undefined", name);
    uint64_t target = definition.symbol ? place_of(definition) : image_region_distance(linker->image);
    uint64_t place = section + relocation->r_offset;
    return linker->arch->elf.relocate(type, linker->code.bytes + place, place,
                                      target + (uint64_t)relocation->r_addend) ||
           problem_set(linker->problem, "internal error: it cannot link '%s' (relocation %u)", name, type);
}

static bool relocate(struct linker *linker, struct object *object)
{
    for (size_t section = 0; section < object->section_count; section++) {
        const Elf64_Rela *relocations = NULL;
        size_t count =
            object->places[section] == NOT_PLACED ? 0 : list_relocations(object, section, &relocations);
        for (size_t i = 0; i < count; i++)
            if (!apply(linker, object, &relocations[i], object->places[section]))
                return false;
    }
    return true;
}

bool link_image(struct arena *arena, const struct arch *arch, const struct bundle_bytes *files, size_t count,
                struct bundle_image *image, struct problem *problem)
{
    struct linker linker = {.arena = arena, .arch = arch, .image = image, .problem = problem};
    struct object *objects = arena_array(arena, struct object, count);
    for (size_t i = 0; i < count; i++) {
        objects[i].bytes = files[i].bytes;
        if (!read_object(&linker, &objects[i]))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        mark_entries(&linker, &objects[i]);
    for (size_t i = 0; i < count; i++) {
        place_sections(&linker, &objects[i]);
        export_entries(&linker, &objects[i]);
    }
    image->code.size = linker.code.length;
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = relocate(&linker, &objects[i]);
    image->code.bytes = buffer_finish(&linker.code, arena);
    return ok;
}
