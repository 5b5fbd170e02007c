/* Places in the kernel's code that only its DWARF knows: statements, inlined functions, and functions by
 * their file. Each is a kprobe at an offset from a symbol. */
#pragma once

#include "debuginfo/places.h"
#include "probes/probes.h"

/* The DWARF of a module, given by its name or its file's path, or with "" of the kernel itself. If there is
 * none, `problem` names the package. */
struct debug_file *kernel_code_open(struct probes *probes, const char *module, struct problem *problem);
/* The symbol that a called function starts at, if no other has its name. Otherwise NULL. */
const char *kernel_code_own_symbol(struct probes *probes, struct debug_file *file,
                                   const struct code_place *place);

struct code_request {
    struct debug_file *file;
    const char *module;        /* as for kernel_code_open() */
    const char *word, *suffix; /* of the point, such as "function" and ".return" */
    bool from_wildcard;
};

void kernel_code_add_site(struct probes *probes, const struct code_request *request,
                          const struct code_place *place, binding_list *found);
