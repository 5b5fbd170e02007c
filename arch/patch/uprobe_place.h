/* Where a uprobe goes, so that the kernel's handling of it cannot harm the program. Part of the machine's
 * Patching. */
#pragma once

#include "debuginfo/elf_file.h"

/* An instruction that runs exactly as often as the site's, and next to it. */
struct uprobe_place {
    uint64_t address;
    /* If it comes first, what it has yet to change when the handler runs: */
    uint64_t stale_registers; /* a bit for each, as operands number them */
    bool has_stale_memory;
};

/* Whether a uprobe at this address could do harm. */
bool uprobe_place_is_unsafe(const struct elf_file *file, uint64_t address);
/* False if no other place will do. */
bool uprobe_place_find(const struct elf_file *file, uint64_t address, struct uprobe_place *place);
/* 0, unless the kernel may well refuse the instruction. Those with one number are likely to fare alike. */
unsigned uprobe_place_doubt(const struct elf_file *file, uint64_t address);
/* The doubt of one that no release accepts. Asking would take a tenth of a second. */
#define UPROBE_SURELY_REFUSED (~0U)
/* Whether this is what a uprobe puts in the place of a byte of code. */
bool uprobe_place_is_breakpoint(uint8_t byte);

/* The first release of Linux that does such harm, and what to tell the user of a site that has no other
 * place. */
extern const char UPROBE_HARM_RELEASE[], UPROBE_HARM[];
