/* The numbers that tapsets and generated scripts share with C. Each is a macro, @__NAME, with the value that
 * NAME has in C, so the two cannot drift apart. */
#pragma once

#include "arch/arch.h"
#include "lang/syntax/source.h"

/* A macro file for the library. Some of its values depend on the machine. */
const struct source *constants_source(struct arena *arena, const struct arch *arch);
