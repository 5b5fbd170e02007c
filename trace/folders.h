/* The folders that traces are written to. */
#pragma once

#include <stdbool.h>

/* Makes a folder and those above it, for their owner alone. On failure, leaves the cause in errno. */
bool make_folders(const char *path);
