/* What programs.c must know of an interpreter that has an adapter. Each has a folder, in which NAME.c fills
 * in a `struct interpreter`, image/ is the adapter's own code, and interface.h has what both sides share. */
#pragma once

#include "runtime/programs/programs.h"

struct import {
    enum import_kind kind;
    const char *name;
};

#define IMPORT_ROW(kind, type, name, parameters) {IMPORT_##kind, #name},
#define MARKER_ROW(number, name) [number] = #name,

/* One file, as its interpreter's rules see it. */
struct survey {
    struct elf_file *file;
    const marker_match_list *matches;
    uint32_t version;
    bool may_be_running;
    struct program_needs *needs;
    const char *missing; /* the first symbol that was needed and not found */
    const struct interpreter *interpreter;
};

struct interpreter {
    const char *provider;       /* of its markers, and the name of its adapter's file */
    const char *const *markers; /* those that the adapter has, by service */
    size_t marker_count;
    const struct import *imports;
    size_t import_count;
    uint32_t oldest_version; /* that the adapter serves */
    /* 0 if the file is not this interpreter. */
    uint32_t (*version_of)(const struct elf_file *file);
    /* Whether the adapter's marker should take the place of the build's own. It may be NULL. */
    bool (*miscounts)(uint32_t version, const char *marker);
    /* Adds to the needs. The services of the supplied markers are in the request already. */
    void (*plan)(struct survey *survey);
};

extern const struct interpreter ruby_interpreter, python_interpreter;
/* An allocator is adapted in the same way, but only for a script that names its provider. */
extern const struct interpreter heap_interpreter;

/* Whether the script uses a marker of this name that the build has by itself. `glob` is an extended one. */
bool survey_uses_own(const struct survey *survey, const char *glob);
void survey_add_purpose(struct survey *survey, const char *purpose);
/* Has the adapter's `handler` run on each entry to the function. NULL if the file does not export that. */
struct entry_hook *survey_try_hook(struct survey *survey, const char *function, const char *handler);
/* The same, where the adapter cannot do without. */
struct entry_hook *survey_hook(struct survey *survey, const char *function, const char *handler);
