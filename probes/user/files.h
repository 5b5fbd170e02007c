/* The programs and libraries that a script names. Each is opened once for the compilation. */
#pragma once

#include "debuginfo/code/sharing.h"
#include "probes/files.h"

struct user_file {
    struct elf_file *elf;
    struct debug_file *debug;
    struct callees callees; /* of its return probes; without an arena until there are any */
    struct sharing sharing;
    import_list imports;                                  /* once they are needed */
    bool is_examined, has_coroutines, may_have_greenlets; /* in it or in the target's program */
};

/* As probes_find_file(), for a name that may be a glob. */
text_list user_file_paths(const struct probes *probes, const char *name, struct problem *problem);
/* The target's program, or NULL. */
const char *user_file_target(struct probes *probes);
/* The program comes first. */
text_list user_file_with_libraries(struct probes *probes, const char *program);
struct user_file *user_file_open(struct probes *probes, const char *path, struct problem *problem);
/* Where a process has a variable. */
struct variable_home {
    const struct user_file *file;
    uint64_t address;
    bool is_slot; /* the word at that address has the variable's */
};

/* For the variable that starts at an address of the file. */
struct variable_home user_file_find_home(struct probes *probes, struct user_file *file, uint64_t address);
/* Ends a sentence with what to do about a file's missing debuginfo. */
const char *user_file_advice(struct probes *probes, const struct user_file *file);
/* The types that headers such as "<sys/stat.h>" declare, as the C compiler sees them. */
struct ctype_source *user_header_types(struct probes *probes, const char *headers, struct problem *problem);
