/* The marks of loops.c, for tail_calls.c. A mark is never 0. */
#pragma once

#include "runtime/core/builtins.h"

void loop_put_mark(uint64_t mark);
/* False if it was not there. */
bool loop_take_mark(uint64_t mark);
