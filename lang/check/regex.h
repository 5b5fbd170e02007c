/* Compiles POSIX extended regular expressions for `=~`. */
#pragma once

#include "abi/regex.h"
#include "support/memory.h"

/* NULL, with the reason in `complaint`, if the pattern is malformed or too large. */
const struct regex *regex_compile(struct arena *arena, const char *pattern, const char **complaint);
