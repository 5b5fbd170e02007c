/* Why a marker is in none of the files that were searched, and what would work.
 *
 * The caller shows each file to absence_consider(), which keeps the most telling thing that it has seen. */
#pragma once

#include "debuginfo/elf_file.h"

/* From the least telling to the most. */
enum finding {
    FOUND_NOTHING,
    FOUND_BARE_PROGRAM, /* a program that we know nothing of has no markers */
    FOUND_OTHER_MARKERS,
    FOUND_BARE_BUILD, /* a known program was built without markers */
    FOUND_PROVIDER,   /* a file has other markers of the provider that was named */
    FOUND_NEAR_MISS,
    FOUND_VERSION, /* this version of a known program lacks the marker */
};

struct absence {
    struct arena *arena;
    const char *provider, *name; /* globs */
    const char *summary; /* such as "no running process has that marker", for when the files tell little */
    bool is_file_named;  /* the user has chosen the files, so even a library is worth a word */
    bool is_system_wide; /* most of the files have nothing to do with the script */

    /* The results. `remedy` may be NULL. */
    enum finding finding;
    const char *reason, *remedy;
};

struct absence absence_begin(struct arena *arena, const char *provider, const char *name,
                             const char *summary);
/* `path` is what the user knows the file by. Of equal findings the last is kept, since wrappers run first. */
void absence_consider(struct absence *absence, const struct elf_file *file, const char *path);
/* The reason and the remedy, as one text. */
const char *absence_text(const struct absence *absence);
