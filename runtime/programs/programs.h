/* What particular programs need before their markers exist, fire, or are safe to use.
 *
 * Most builds of Ruby and Python have no markers. For those, tscript maps an adapter into the process, as
 * adapter_abi.h describes. This module only reads files and says what is needed; the supervisor does it.
 * Addresses are those in the files. */
#pragma once

#include "arch/patch/trampoline.h"
#include "debuginfo/code/frames.h"
#include "runtime/markers.h"
#include "runtime/programs/adapter_abi.h"

/* How to set up an adapter for one interpreter and one script. */
struct adaptation {
    struct elf_file *image; /* NULL if no adapter is needed */
    struct adapter_request request;
    address_list imports; /* in the interpreter, or 0 where it has none */
    VECTOR(struct entry_hook) hooks;
};

/* Markers that are silent unless the program was started in a certain way. */
struct advice {
    const char *settings[2]; /* either of these in its arguments or environment will do */
    const char *text;
};

struct program_needs {
    struct adaptation adapter;
    address_list semaphores; /* to raise as well */
    VECTOR(const struct advice *) advice;
    text_list purposes; /* of the adapter and the semaphores */
    bool is_supplied;   /* some of the matched markers are in the adapter */
    const char *hazard; /* what happens without them, if that is worse than silence */
};

/* Adds to the file's markers those that it lacks and an adapter can fire. `bundle` may be NULL. */
void programs_supply(struct elf_file *file, const struct bundle *bundle);
/* `may_be_running` says that a process may have started before tscript comes to it. False if the matched
 * markers need something that this build does not allow. */
bool programs_find_needs(struct elf_file *file, const struct bundle *bundle, const marker_match_list *matches,
                         bool may_be_running, struct program_needs *needs, struct problem *problem);

/* Whether a line of /proc/PID/maps with this path is an adapter, of this or any other release. */
bool programs_is_adapter(const char *mapping_path);
/* The adapter of this release that such a line shows, or NULL. The caller closes it. */
struct elf_file *programs_open_adapter(const char *mapping_path);
/* The path in such a line, for an adapter in a memory file that is named `image->path`. */
const char *programs_mapping_path(struct arena *arena, const struct elf_file *image);
