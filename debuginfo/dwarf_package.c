/* A package has one section of each kind, and an index that says which slice of it belongs to which unit: see
 * section 7.3.5 of DWARF 5. So with other section headers, the same bytes are that unit's own file. A copy of
 * the package gets such headers for each unit in turn, while the unit's skeleton names the copy as its file.
 */
#include "debuginfo/dwarf_package.h"

#include <dwarf.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "debuginfo/elf_file.h"
#include "support/system/file.h"

enum {
    INDEX_HEAD = 16,
    SECTION_KINDS = 9,
};

/* By their numbers in the index of DWARF 5, and in GNU's for DWARF 4 */
static const char *const SECTIONS[2][SECTION_KINDS] = {
    {NULL, ".debug_info.dwo", NULL, ".debug_abbrev.dwo", ".debug_line.dwo", ".debug_loclists.dwo",
     ".debug_str_offsets.dwo", ".debug_macro.dwo", ".debug_rnglists.dwo"},
    {NULL, ".debug_info.dwo", ".debug_types.dwo", ".debug_abbrev.dwo", ".debug_line.dwo", ".debug_loc.dwo",
     ".debug_str_offsets.dwo", ".debug_macinfo.dwo", ".debug_macro.dwo"}};

struct package {
    struct buffer bytes;
    Elf *elf;
    int copy;
    uint64_t copy_size;
    const char *index;
    uint32_t version, columns, units, slots;
};

static uint64_t number_at(const struct package *package, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, package->index + offset, size);
    return number;
}

static bool read_index(struct package *package)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_named_section(package->elf, ".debug_cu_index", &header);
    Elf_Data *data = section && !(header.sh_flags & SHF_COMPRESSED) ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf || data->d_size < INDEX_HEAD || gelf_getclass(package->elf) != ELFCLASS64)
        return false;
    package->index = data->d_buf;
    package->version = (uint32_t)number_at(package, 0, sizeof(uint16_t));
    package->columns = (uint32_t)number_at(package, 4, sizeof(uint32_t));
    package->units = (uint32_t)number_at(package, 8, sizeof(uint32_t));
    package->slots = (uint32_t)number_at(package, 12, sizeof(uint32_t));
    return (package->version == 2 || package->version == 5) && package->columns < SECTION_KINDS &&
           INDEX_HEAD + UINT64_C(12) * package->slots +
                   (2 * (uint64_t)package->units + 1) * package->columns * 4 <=
               data->d_size;
}

/* Rows count from 1. */
static uint64_t find_row(const struct package *package, uint64_t id)
{
    uint64_t mask = package->slots - 1;
    for (uint64_t i = 0, slot = id & mask; i < package->slots;
         i++, slot = (slot + ((id >> 32 & mask) | 1)) & mask) {
        uint64_t row =
            number_at(package, INDEX_HEAD + UINT64_C(8) * package->slots + 4 * slot, sizeof(uint32_t));
        if (!row || number_at(package, INDEX_HEAD + 8 * slot, sizeof id) == id)
            return row <= package->units ? row : 0;
    }
    return 0;
}

/* Row 0 has the kinds of the sections, the next rows the units' offsets, and the last their sizes. */
static uint64_t cell(const struct package *package, uint64_t row, uint64_t column)
{
    return number_at(package,
                     INDEX_HEAD + UINT64_C(12) * package->slots + 4 * (row * package->columns + column),
                     sizeof(uint32_t));
}

static bool slice(const struct package *package, uint64_t row, const char *name, GElf_Shdr *header)
{
    /* A newer libdw would otherwise take the copy for a package again. */
    if (strcmp(name, ".debug_cu_index") == 0 || strcmp(name, ".debug_tu_index") == 0)
        header->sh_name = 0;
    for (uint64_t column = 0; column < package->columns; column++) {
        uint64_t kind = cell(package, 0, column);
        const char *own = kind < SECTION_KINDS ? SECTIONS[package->version == 2][kind] : NULL;
        if (!own || strcmp(own, name) != 0)
            continue;
        uint64_t offset = cell(package, row, column);
        uint64_t size = cell(package, package->units + row, column);
        if (header->sh_flags & SHF_COMPRESSED || offset + size > header->sh_size)
            return false;
        header->sh_offset += offset;
        header->sh_size = size;
    }
    return true;
}

/* Earlier headers stay where they are, since libdw has the copy mapped. */
static bool show_unit(struct package *package, uint64_t row)
{
    struct buffer headers = {0};
    size_t count = 0;
    size_t names = 0;
    bool ok = elf_getshdrnum(package->elf, &count) == 0 && elf_getshdrstrndx(package->elf, &names) == 0;
    for (size_t i = 0; ok && i < count; i++) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(elf_getscn(package->elf, i), &header)
                               ? elf_strptr(package->elf, names, header.sh_name)
                               : NULL;
        ok = name && slice(package, row, name, &header);
        buffer_append(&headers, &header, ok ? sizeof header : 0);
    }
    uint64_t start = ROUND_UP(package->copy_size, sizeof start);
    package->copy_size = start + headers.length;
    ok = ok &&
         pwrite(package->copy, headers.bytes, headers.length, (off_t)start) == (ssize_t)headers.length &&
         pwrite(package->copy, &start, sizeof start, offsetof(Elf64_Ehdr, e_shoff)) == sizeof start;
    buffer_free(&headers);
    return ok;
}

static bool lies_in(const char *place, size_t size, const char *start, size_t length)
{
    return start && place >= start && place + size <= start + length;
}

/* libdw takes the file's name from the skeleton and from nowhere else, and keeps what it has found there. */
static void lead_to_copy(const struct package *package, Dwarf *dwarf, Dwarf_CU *unit, Dwarf_Die *skeleton)
{
    Dwarf_Attribute attribute;
    char *name = (char *)dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute)
                                              ? &attribute
                                              : dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
    char way[sizeof "/proc/self/fd/2147483647"];
    char kept[sizeof way];
    size_t size = (size_t)snprintf(way, sizeof way, "/proc/self/fd/%d", package->copy) + 1;
    size_t file_size = 0;
    const char *file = elf_rawfile(dwarf_getelf(dwarf), &file_size);
    GElf_Shdr header;
    const Elf_Data *texts = elf_getdata(elf_named_section(dwarf_getelf(dwarf), ".debug_str", &header), NULL);
    if (!name || !(lies_in(name, size, file, file_size) ||
                   (texts && lies_in(name, size, texts->d_buf, texts->d_size))))
        return;
    memcpy(kept, name, size);
    memcpy(name, way, size);
    dwarf_cu_info(unit, NULL, NULL, NULL, &(Dwarf_Die){0}, NULL, NULL, NULL);
    memcpy(name, kept, size);
}

bool dwarf_package_attach(Dwarf *dwarf, const char *path)
{
    struct package package = {.copy = memfd_create("package", MFD_CLOEXEC)};
    bool ok = file_read(path, SIZE_MAX, &package.bytes) && package.copy >= 0 &&
              file_write_descriptor(package.copy, package.bytes.bytes, package.bytes.length);
    package.copy_size = package.bytes.length;
    package.elf = ok ? elf_memory(package.bytes.bytes, package.bytes.length) : NULL;
    ok = package.elf && read_index(&package);
    Dwarf_Die top;
    uint8_t type;
    for (Dwarf_CU *unit = NULL; ok && dwarf_get_units(dwarf, unit, &unit, NULL, &type, &top, NULL) == 0;) {
        uint64_t id = 0;
        uint64_t row =
            type == DW_UT_skeleton && dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0
                ? find_row(&package, id)
                : 0;
        ok = !row || show_unit(&package, row);
        if (row && ok)
            lead_to_copy(&package, dwarf, unit, &top);
    }
    elf_end(package.elf);
    file_close(&package.copy);
    buffer_free(&package.bytes);
    return ok;
}
