/* Runs DWARF's stack machine on nodes. Private to the files that implement location.h. */
#pragma once

#include "probes/typed/location.h"

struct machine {
    struct probes *probes;
    struct dwarf_site *site;
    struct span span;
    struct node *guard;  /* what must hold at a hit for the value to be readable, or NULL */
    const char *failure; /* completes "the variable ...", or NULL */
    bool uses_frame;     /* the function's own, which it has yet to fill at its entry */
    int copies, depth;
};

bool machine_is_at_entry(const struct machine *machine);
/* The attribute's expression at the site's place. False if there is none. */
bool machine_find_expression(const struct machine *machine, Dwarf_Attribute *attribute, bool prefers_start,
                             Dwarf_Op **operations, size_t *count);
/* The value has no type yet. `attribute` is where the operations came from, or NULL. */
struct typed_value machine_run(struct machine *machine, Dwarf_Attribute *attribute,
                               const Dwarf_Op *operations, size_t count);
/* NULL after a failure. */
struct node *machine_register(struct machine *machine, uint64_t dwarf_number);
/* Only the registers that pass arguments are kept from the entry. */
struct node *machine_entry_register(struct machine *machine, uint64_t dwarf_number);
/* The address of the variable at this offset in the file's thread-local block. */
struct node *machine_thread_local(struct machine *machine, uint64_t offset);
struct node *machine_frame_address(struct machine *machine);
struct node *machine_add(const struct machine *machine, struct node *node, uint64_t value);
struct node *machine_load(const struct machine *machine, struct node *address, uint64_t size);
/* Appends the bytes to the value's pieces. */
void machine_add_bytes(const struct machine *machine, const Dwarf_Block *bytes, struct typed_value *value);
