/* What the language knows of a piece of embedded C. */
#pragma once

#include "lang/check/program.h"

bool embedded_may_print(const struct program *program, const struct node *piece);
/* enum builtin_flag */
unsigned embedded_flags(const struct node *piece);
