/* The functions in which calls can end after they have left a function by tail calls. They are found from
 * unwinding rules and instructions, so the file may be stripped. */
#pragma once

#include "debuginfo/code/exits.h"

struct callee {
    struct function_outline outline;
    struct function_exits exits;
    bool is_expected; /* so are those that it jumps to */
};

struct callees {
    struct arena *arena;
    const struct elf_file *elf;
    const struct debug_file *debug; /* or NULL */
    Dwarf_CFI *rules;               /* in place of that */
    struct code_range go_text;
    struct map by_start;
    VECTOR(struct callee *) found;
    import_list imports;
    size_t taken;
};

struct callees callees_start(struct arena *arena, const struct elf_file *elf);
/* With the rules that a debug file has open, so these need no callees_end(). */
struct callees callees_start_in(const struct debug_file *file, const struct elf_file *elf);
/* Leaves out the function that starts here. */
void callees_exclude(struct callees *callees, uint64_t start);
/* Adds the function around an address, with any parts that it has elsewhere. If it is expected, so are all
 * that it can reach by direct jumps. */
void callees_add(struct callees *callees, uint64_t address, bool is_expected);
/* Adds only the function around an address, and returns it, or NULL. */
const struct callee *callees_read(struct callees *callees, uint64_t address);
/* The functions of other files that are jumped to by those that have been added since the last call. */
text_list callees_take_imports(struct callees *callees);
/* What has been found stays. */
void callees_end(struct callees *callees);
