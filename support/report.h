/* Messages on standard error, in one style. */
#pragma once

#include "abi/bundle.h"

void report_note(const char *format, ...) PRINTF_LIKE(1);
void report_warning(const char *format, ...) PRINTF_LIKE(1);
void report_error(const char *format, ...) PRINTF_LIKE(1);
/* The numbers may come from the region, and are checked. */
void report_script_error(const struct bundle *bundle, uint64_t probe, uint64_t location, const char *message);
