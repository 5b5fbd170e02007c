/* The names that people know functions by, from those that the compiler gives their symbols. */
#pragma once

#include <stdbool.h>

#include "support/memory.h"

/* "ns::Class::method(int)" for a C++ symbol, "crate::function" for one of Rust, and otherwise the same name.
 */
const char *symbol_signature(struct arena *arena, const char *name);
/* The same without the parameters and the result. */
const char *symbol_readable_name(struct arena *arena, const char *name);
bool symbol_is_mangled(const char *name);
/* "ns::Box::get" for the readable name "ns::Box<int>::get<char>". */
const char *symbol_without_arguments(struct arena *arena, const char *name);
/* Without the suffix of a clone, such as ".isra.0". */
const char *symbol_origin(struct arena *arena, const char *name);
