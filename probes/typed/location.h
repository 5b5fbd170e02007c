/* The variables that DWARF describes at one place in the code, as typed values. They are read from the
 * registers that the site stores and from memory. */
#pragma once

#include "debuginfo/convention.h"
#include "debuginfo/places.h"
#include "probes/typed/typed.h"

struct dwarf_site {
    struct typed_site typed;
    struct debug_file *file;
    struct code_place place;
    const struct elf_file *elf; /* NULL in the kernel */
    enum convention convention;
    bool is_entry; /* in Go, that lies past the function's first instruction */

    /* Where an address of the file is when the handler runs. NULL if that cannot be known. */
    struct node *(*relocate)(struct probes *probes, struct dwarf_site *site, uint64_t address,
                             struct span span);
    /* The operand that can be asked to hold the first vector register, with the next seven after it. 0 for
     * none. */
    unsigned first_vector;
    /* Whether the site's `pair` gives an entry that stores the registers of the arguments. */
    bool has_entry_values;
    uint64_t entry_operands; /* what that of an exit must store */
};

/* Gives the site the parameters and locals that are in scope, and the file's globals and types. With
 * `of_result`, it is at an exit: it gets $return, and parameters only to be listed. */
void location_offer_variables(struct probes *probes, struct dwarf_site *site, bool of_result);
/* A global of the site's file, which needs no place. This is the site's find_global(). */
struct typed_value location_find_global(struct probes *probes, struct typed_site *typed, const char *name,
                                        struct span span, struct problem *problem);
/* These have the site store the registers that they read. The second is the stack pointer's value before the
 * call that the place is in, or NULL. */
struct node *location_register(struct probes *probes, struct dwarf_site *site, int dwarf_number,
                               struct span span);
struct node *location_frame_address(struct probes *probes, struct dwarf_site *site, struct span span);
