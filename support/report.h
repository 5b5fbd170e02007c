/* Messages on standard error, in one style. They may quote anything, as it is made printable. */
#pragma once

#include "support/memory.h"

void report_note(const char *format, ...) PRINTF_LIKE(1);
void report_warning(const char *format, ...) PRINTF_LIKE(1);
void report_error(const char *format, ...) PRINTF_LIKE(1);
/* For one that has a heading of its own, such as a hint or a place in a script. */
void report_line(const char *format, ...) PRINTF_LIKE(1);
