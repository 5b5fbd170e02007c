/* The symbols and DWARF of a program, library, kernel or module. libdw finds separate debug files by
 * build-id, by debuglink and through debuginfod. Addresses are those in the file, and results live in the
 * arena. */
#pragma once

#include <elfutils/libdwfl.h>

#include "arch/arch.h"
#include "debuginfo/code/go_table.h"
#include "debuginfo/types/ctype.h"
#include "support/map.h"
#include "support/problem.h"
#include "support/system/host.h"

#define GO_TEXT_START "runtime.text"
#define GO_TEXT_END "runtime.etext"

struct debug_symbol {
    const char *name; /* without its version */
    uint64_t address, size;
    bool is_function, is_indirect, is_exported;
};

struct code_range {
    uint64_t start, end;
};

static inline bool code_range_has(struct code_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

typedef VECTOR(Dwarf_Die) die_list;

struct debug_file {
    struct ctype_source types; /* its name is the file's path */
    struct arena *arena;
    struct host *host; /* whose file it is, or NULL */
    const struct arch *arch;
    const char *path;
    Dwfl *session;
    Dwfl_Module *module;
    bool has_go, has_debug_frame;
    bool has_go_registers; /* its Go passes arguments in registers */
    struct go_table go;
    struct code_range go_text;           /* the rest of its code is C's */
    VECTOR(struct debug_symbol) symbols; /* by address, and exported ones first */

    /* These are read when they are first needed. */
    const char *damage; /* why the DWARF that there is cannot be used, or NULL */
    bool dwarf_was_sought, is_indexed, is_scanned;
    Dwarf *dwarf;
    int unpacked; /* the file that it is read from, if libdw could not unpack it; or -1 */
    struct map records, other_types, variables, placeless_variables, constants; /* by name, to die_list */
    struct map cold_parts;               /* by their function's name, to struct debug_symbol */
    VECTOR(struct instance *) functions; /* see places.h */
};

/* `path` is the file's name, beside which its debug file may lie. `way` is how to open it, or NULL. */
struct debug_file *debug_file_open(struct arena *arena, const char *path, const char *way, bool is_user,
                                   struct problem *problem);
/* A program or library of a host, or of this machine. */
struct debug_file *debug_file_open_on(struct host *host, struct arena *arena, const char *path,
                                      struct problem *problem);
/* The answer to ASK_DEBUG_FILES. */
text_list debug_file_companions(struct arena *arena, const char *path);
void debug_file_close(struct debug_file *file);

/* NULL if there is none. */
Dwarf *debug_file_dwarf(struct debug_file *file);
/* Records libdw's last error as the file's damage. */
void debug_file_note_damage(struct debug_file *file);
/* The top DIE of each compilation unit, with those that dwz has shared if `with_shared`. */
die_list debug_file_units(struct debug_file *file, bool with_shared);
/* The first of the symbols at exactly this address, or NULL. */
const struct debug_symbol *debug_file_symbol_at(const struct debug_file *file, uint64_t address);
/* The unwinding rules at an address, for the caller to free, or NULL. */
Dwarf_Frame *debug_file_frame(const struct debug_file *file, uint64_t address);

/* dwarf_types.c */
void dwarf_types_init(struct debug_file *file);
/* The type of a variable or member, or the result of a function. */
const struct ctype *dwarf_type_of(struct debug_file *file, Dwarf_Die *die);
/* The definitions of the global variables with this name. */
die_list dwarf_find_globals(struct debug_file *file, const char *name);
/* Those that DWARF gives neither a place nor a value. */
die_list dwarf_find_placeless_globals(struct debug_file *file, const char *name);
/* These follow a DIE to its declaration or abstract origin. Each gives NULL or 0 for what is absent. */
const char *die_text(Dwarf_Die *die, unsigned attribute);
uint64_t die_number(Dwarf_Die *die, unsigned attribute);
const char *die_file(Dwarf_Die *die);
int die_language(Dwarf_Die *die);
/* An attribute of the form of a constant, whose sign only some forms give. */
int64_t attribute_constant(Dwarf_Attribute *attribute);

/* views.c */
struct ctype_view dwarf_view(const struct ctype *record);

#define die_each_child(child, parent)                                              \
    for (Dwarf_Die child##_storage,                                                \
         *child = dwarf_child(parent, &child##_storage) ? NULL : &child##_storage; \
         child; child = dwarf_siblingof(child, child) ? NULL : child)
