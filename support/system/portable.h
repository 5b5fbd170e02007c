/* Portable programs, which run on any Linux whatever C library it has: those of `make dist`, and the runner
 * that --remote sends.
 *
 * Such a program is the ordinary executable, in one folder with all its libraries and glibc's loader. It is
 * started through that loader, with options and no variable, so its children inherit nothing from that.
 * /proc/self/exe is then the loader. Caches take that file's time for the program's version, which still
 * holds, as the two are unpacked together. */
#pragma once

#include "support/vector.h"

/* The words that start a program of such a folder. Its arguments come next. */
text_list portable_command(struct arena *arena, const char *folder, const char *name);
/* Becomes that program, with `arguments`, which end with NULL. Returns only on failure. */
void portable_execute(const char *folder, const char *name, char *const *arguments);

/* This program's path and its folder, if it was started in that way. Otherwise they are NULL. */
const char *portable_program(void);
const char *portable_folder(struct arena *arena);
/* Makes up for what such a start lacks. It does nothing for another. */
void portable_settle(void);
