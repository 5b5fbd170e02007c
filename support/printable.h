/* Keeping other people's text from acting on a terminal. Each byte of a control character, of a mark that
 * turns the direction of writing, or of what is not UTF-8, is spelled like \x1b. */
#pragma once

#include "support/buffer.h"

/* The length of the character at `text`, or 0 if it has to be spelled. */
size_t printable_length(const char *text, size_t available);
/* For a name or a value, which must also stay on its line. */
void printable_add(struct buffer *out, const char *text, size_t length);
char *printable_text(struct arena *arena, const char *text);
/* These keep newlines and tabs. */
void printable_add_lines(struct buffer *out, const char *text, size_t length);
char *printable_lines(struct arena *arena, const char *text);
