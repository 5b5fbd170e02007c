/* Places in a file's code, by the names of functions, lines and labels. */
#pragma once

#include "abi/builtin_numbers.h"
#include "debuginfo/debug_file.h"

/* A function's own code, or one inlined copy of it. */
struct instance {
    Dwarf_Die die; /* its `addr` is NULL where there is only a symbol */
    uint64_t entry;
    const struct debug_symbol *symbol; /* at its entry, unless it is inlined; may be NULL */
    struct instance *host;             /* the function whose code it is in, which may be itself */
    VECTOR(struct instance *) inlines; /* of a host: all copies in it, outer ones first */
};

struct code_place {
    struct instance *function;
    const char *name; /* of the function, as it matched */
    uint64_t address;
    const char *file; /* or NULL */
    int line;
    const char *label; /* or NULL */
};

typedef VECTOR(struct code_place) place_list;

struct line_range {
    int first, last;
};

/* FUNCTION[@FILE[:LINES]]. LINES is `*`, or a list such as `3,7-9`. After `+` in place of `:`, they count
 * from the function's own line. */
struct place_pattern {
    const char *function, *file; /* globs; `file` may be NULL */
    VECTOR(struct line_range) lines;
    bool is_relative;
};

enum place_filter {
    PLACES_ALL,
    PLACES_CALLED,
    PLACES_INLINED,
    PLACES_EXPORTED,
};

bool place_pattern_parse(struct arena *arena, const char *text, struct place_pattern *pattern,
                         struct problem *problem);
/* Whether a file's path, or its end from some folder on, matches. */
bool source_file_matches(const char *glob, const char *path);

/* After any of these, `file->damage` says whether the answer can be trusted. */

/* The entries of the functions, their clones and their inlined copies. With lines, of those that contain one.
 */
place_list places_of_functions(struct debug_file *file, const struct place_pattern *pattern,
                               enum place_filter filter);
/* The start of each line in each copy of a function. */
place_list places_of_lines(struct debug_file *file, const struct place_pattern *pattern);
place_list places_of_labels(struct debug_file *file, const struct place_pattern *pattern, const char *glob);
/* Its function is NULL if the address is in none. */
struct code_place place_at(struct debug_file *file, uint64_t address);
/* The entry of the function that starts at an address, whether or not anything describes it. */
struct code_place place_of_entry(struct debug_file *file, uint64_t address, const char *name);
/* For hints. */
text_list places_function_names(struct debug_file *file);

static inline bool instance_is_inlined(const struct instance *instance)
{
    return instance->host != instance;
}

typedef VECTOR(struct code_range) range_list;

/* The code of a host, with any part that the compiler has moved away as cold. */
range_list instance_ranges(struct debug_file *file, struct instance *host);
bool ranges_contain(const range_list *ranges, uint64_t address);
enum convention instance_convention(const struct debug_file *file, struct instance *host);
