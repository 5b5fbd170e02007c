/* The libraries that a program loads at start, found as the loader would but without running anything. */
#pragma once

#include "support/vector.h"

struct arch;

/* The files of a machine, which is this one if the folder is "". Paths do not include the folder. */
struct library_root {
    const char *folder;
    const struct arch *arch;
};

/* Real paths, in the order in which symbols are looked up, so the program's is first. Libraries that cannot
 * be found are left out. */
text_list libraries_of_program(struct arena *arena, const char *program);
/* A library that is installed, by its file name or by a stem such as "libc". NULL if there is none. */
const char *library_by_name(struct arena *arena, const char *name);
/* The same two, for another machine. This one's environment counts for nothing there. A program that the
 * folder lacks is taken from this machine. */
text_list libraries_of_program_in(struct arena *arena, const struct library_root *root, const char *program);
const char *library_by_name_in(struct arena *arena, const struct library_root *root, const char *name);
