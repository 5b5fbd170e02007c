/* Finds programs and libraries by name, on this machine or on a host. */
#pragma once

#include <sys/types.h>

#include "support/system/host.h"

struct file_search {
    struct arena *arena;
    struct host *host;   /* or NULL */
    pid_t process;       /* whose view of the file system comes first, or 0 */
    const char *command; /* the program whose libraries come before those that are installed, or NULL */
};

/* A path, a program on PATH, or a library's name. NULL if there is none. */
const char *search_file_named(const struct file_search *search, const char *name);
const char *search_program_named(const struct file_search *search, const char *name);
/* The ELF files that a glob matches. */
text_list search_matches(const struct file_search *search, const char *pattern);
/* Both are in the order in which symbols are looked up, so the program comes first. */
text_list search_libraries(const struct file_search *search, const char *program);
text_list search_process_files(const struct file_search *search);
