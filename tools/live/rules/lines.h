/* A plan as lines of a recording's settings. docs/formats.md describes them. */
#pragma once

#include "tools/live/plan.h"

/* Takes a line without its outer blanks, and keeps a copy. False if it is none of a plan's, or is
 * malformed. */
bool plan_read_line(struct arena *arena, struct plan *plan, const char *line);
void plan_write_lines(struct arena *arena, const struct plan *plan, text_list *lines);
/* Whether they differ in what they say of a domain. */
bool plans_differ(const struct plan *first, const struct plan *second, enum domain domain);

/* Takes the next word, and the blanks after it, off `line`, which is NULL after the last. Returns its place
 * among `words`, or -1. */
int line_take_word(char **line, const char *const *words, size_t count);
