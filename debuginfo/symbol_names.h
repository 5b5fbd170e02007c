/* The names that people know functions by, from those that the compiler gives their symbols. */
#pragma once

#include "support/memory.h"

/* "ns::Class::method(int)" for a C++ symbol, and otherwise the same name. */
const char *symbol_signature(struct arena *arena, const char *name);
/* The same without the parameters and the result. */
const char *symbol_readable_name(struct arena *arena, const char *name);
/* Without the suffix of a clone, such as ".isra.0". */
const char *symbol_origin(struct arena *arena, const char *name);
