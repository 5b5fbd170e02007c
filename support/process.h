/* Running a helper program, such as make or a decompressor. */
#pragma once

#include <stdbool.h>

#include "support/buffer.h"

/* `arguments` ends with NULL. `input` is a descriptor, or negative for none. What the program writes is added
 * to `output`, with its standard error if `with_errors`. Returns its exit status, or -1 if it did not run or
 * exit. */
int process_run(const char *const *arguments, int input, bool with_errors, struct buffer *output);
