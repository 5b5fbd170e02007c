/* A program or library on disk: its segments, symbols and markers. Addresses are those in the file, before
 * the loader adds its bias. Whatever these functions return lives until the file is closed. */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "arch/arch.h"
#include "debuginfo/code/go_table.h"
#include "support/problem.h"
#include "support/vector.h"

struct indirect_operands;
struct provided_event;

/* One site of a <sys/sdt.h> marker. */
struct marker {
    const char *provider, *name;
    const char *operands; /* in assembler syntax; operand.h reads them */
    uint64_t address;
    uint64_t semaphore; /* or 0 */
    const char *point;  /* for pp(), where it stands for a site on a function; or NULL */
    /* If the file lacks the marker, the adapter that fires it, in which the site then lies. Otherwise NULL.
     */
    struct elf_file *adapter;
    /* These are NULL unless it stands for an event of LTTng's. */
    const struct provided_event *provided;
    const struct indirect_operands *indirect;
    uint64_t level;    /* such an event's log level */
    bool has_namesake; /* the file has it both as a note and as such an event */
};

struct elf_file {
    struct arena arena;
    const char *path;
    struct stat status;
    Elf *elf;
    const struct arch *arch;
    const uint8_t *bytes;
    size_t size;
    bool is_position_independent;
    struct go_table go;
    struct elf_memo *memo;
    VECTOR(GElf_Phdr) segments;
    VECTOR(struct marker) markers;
};

struct elf_file *elf_file_open(const char *path, struct problem *problem);
/* The bytes must outlast the file. */
struct elf_file *elf_file_open_bytes(const char *name, const char *bytes, size_t size,
                                     struct problem *problem);
void elf_file_close(struct elf_file *file);

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
/* The loaded segment whose bytes in the file include `address`, or NULL. */
const GElf_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address);
/* The bytes from `address` to the end of their segment, or NULL. */
const uint8_t *elf_file_bytes_at(const struct elf_file *file, uint64_t address, size_t *available);
/* 0 if the file does not define the symbol, or defines it in two places. */
uint64_t elf_file_symbol(const struct elf_file *file, const char *name);
/* The address of a symbol that it exports, in whichever version comes first, or 0. */
uint64_t elf_file_export(const struct elf_file *file, const char *name);
/* A word that the loader fills with the address of a symbol. */
struct import_slot {
    uint64_t slot;
    const char *name;
};

typedef VECTOR(struct import_slot) import_list;

/* By slot. */
import_list elf_file_imports(struct arena *arena, const struct elf_file *file);
/* NULL if there is none. */
const char *imports_name(const import_list *imports, uint64_t slot);
/* 0 if there is none. */
uint64_t elf_file_import_slot(const struct elf_file *file, const char *wanted);
/* Where a program has its own copy of a library's variable, or 0. */
uint64_t elf_file_copy_of(const struct elf_file *file, const char *wanted);
/* Whether its code uses its own symbols, whatever other files define. */
bool elf_file_binds_to_itself(const struct elf_file *file);
/* Of its executable segments. Never 0. */
uint64_t elf_file_code_checksum(const struct elf_file *file);
/* Finds the function symbol whose code includes `address`. */
bool elf_file_function_at(const struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end);
/* The same for .init and .fini. Each is one function, though its symbol has no size. */
bool elf_file_start_up_code_at(const struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end);
/* The first section with that name, or NULL. */
Elf_Scn *elf_named_section(Elf *elf, const char *wanted, GElf_Shdr *header);
/* The address of a loaded section, or 0. `size` may be NULL. */
uint64_t elf_file_section(const struct elf_file *file, const char *wanted, uint64_t *size);
/* Whether the byte lies between two loaded sections, where a linker has only filler. */
bool elf_file_is_between_sections(const struct elf_file *file, uint64_t address);
bool elf_file_is_go(const struct elf_file *file);
bool elf_file_has_dynamic_tag(const struct elf_file *file, int64_t tag);
/* The values of the dynamic section's entries with this tag, such as DT_NEEDED. */
text_list elf_file_dynamic_texts(struct elf_file *file, int64_t tag);

/* A marker named `a__b` also answers to `a-b`, as it does in DTrace. */
bool marker_matches(const struct marker *marker, const char *provider_glob, const char *name_glob);
