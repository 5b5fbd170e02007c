/* Files that the build places inside the executable, so that it works from any folder. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *name;
    const char *bytes; /* followed by a NUL */
    size_t size;
};

/* Ends with a file that has no name. */
extern const struct embedded_file embedded_files[];

const struct embedded_file *embedded_find(const char *name);
