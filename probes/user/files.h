/* The programs and libraries that a script names. Each is opened once for the compilation. */
#pragma once

#include "debuginfo/debug_file.h"
#include "debuginfo/elf_file.h"
#include "probes/files.h"

struct user_file {
    struct elf_file *elf;
    struct debug_file *debug;
    uint64_t checksum; /* of its code, once a probe needs it */
};

/* As probes_find_file(), for a name that may be a glob. */
text_list user_file_paths(const struct probes *probes, const char *name, struct problem *problem);
/* The target's program, or NULL. */
const char *user_file_target(struct probes *probes);
/* The program comes first. */
text_list user_file_with_libraries(struct probes *probes, const char *program);
struct user_file *user_file_open(struct probes *probes, const char *path, struct problem *problem);
/* Ends a sentence with what to do about a file's missing debuginfo. */
const char *user_file_advice(struct probes *probes, const struct user_file *file);
/* The types that headers such as "<sys/stat.h>" declare, as the C compiler sees them. */
struct ctype_source *user_header_types(struct probes *probes, const char *headers, struct problem *problem);
