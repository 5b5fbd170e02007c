/* The folders that traces are written to. */
#pragma once

#include <stdbool.h>

#include "support/vector.h"

/* Is in a recording's folder while a rotation moves its traces. */
#define ARCHIVING_FOLDER "archiving"

/* Makes a folder and those above it, for their owner alone. On failure, leaves the cause in errno. */
bool make_folders(const char *path);
/* The names in a folder that are not hidden, sorted. None if it cannot be read. */
text_list folder_entries(struct arena *arena, const char *folder);

/* Later traces of one source are numbered: STEM, STEM-2, STEM-3 and so on. */
const char *folder_numbered(struct arena *arena, const char *stem, unsigned number);
/* The first of those that does not exist. */
const char *folder_unused(struct arena *arena, const char *stem);

/* Both are 0 if there is none. */
struct run_numbers {
    unsigned first, last;
};

/* The numbers of the folders `kernel`, `kernel-2` and so on in a recording's. A rotation takes the earlier
 * ones away. */
struct run_numbers folder_kernel_runs(const char *root);
