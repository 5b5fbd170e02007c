/* The programs that have a tapset or are often probed, and what to tell a user whose build lacks a marker. */
#pragma once

#include "debuginfo/elf_file.h"

/* Why a build that has other markers lacks these. */
struct missing_markers {
    const char *names; /* an extended glob */
    const char *remedy;
};

struct known_program {
    const char *name;
    const char *providers[3];
    const char *symbol; /* exported by the file that has its markers, if it is built with any */
    bool is_library;    /* of other programs, so that having loaded it says little */
    const char *remedy; /* for a build that has no markers */
    struct missing_markers missing[2];
};

/* Each gives NULL if there is none. */
const struct known_program *known_program_in(const struct elf_file *file);
const struct known_program *known_program_of(const char *provider);
const char *known_program_remedy_for(const struct known_program *program, const char *marker);

bool known_program_has_provider(const struct known_program *program, const char *glob);
