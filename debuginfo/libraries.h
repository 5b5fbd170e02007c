/* The libraries that a program loads at start, found as the loader would but without running anything. */
#pragma once

#include "support/vector.h"

/* Real paths, in the order in which symbols are looked up, so the program's is first. Libraries that cannot
 * be found are left out. */
text_list libraries_of_program(struct arena *arena, const char *program);
/* A library that is installed, by its file name or by a stem such as "libc". NULL if there is none. */
const char *library_by_name(struct arena *arena, const char *name);
