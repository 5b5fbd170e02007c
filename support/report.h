/* Messages on standard error, in one style. */
#pragma once

#include "support/memory.h"

void report_note(const char *format, ...) PRINTF_LIKE(1);
void report_warning(const char *format, ...) PRINTF_LIKE(1);
void report_error(const char *format, ...) PRINTF_LIKE(1);
