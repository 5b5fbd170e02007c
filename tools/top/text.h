/* Text that is safe on a terminal, measured in its cells. It follows the locale's LC_CTYPE. */
#pragma once

#include <stdbool.h>

#include "support/memory.h"

/* Whatever cannot be printed, or would change how the rest is, becomes \xNN. */
char *text_escape(struct arena *arena, const char *text);
/* These take escaped text. */
size_t text_width(const char *text);
/* The bytes of its longest start that fits. */
size_t text_fitting(const char *text, size_t width);
/* Replaces what does not fit with dots: the end, or else the start. */
const char *text_shorten(struct arena *arena, const char *text, size_t width, bool keeps_end);
