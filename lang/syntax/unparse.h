/* Trees as script text, for -p1, -p2 and messages. */
#pragma once

#include "lang/syntax/tree.h"
#include "support/buffer.h"

void unparse_string(struct buffer *out, const char *text);
void unparse_expression(struct buffer *out, const struct node *node);
void unparse_statement(struct buffer *out, const struct node *node, int indent);
void unparse_unit(struct buffer *out, const struct unit *unit);
/* The components alone, without `?`, `!` or a condition. */
char *point_text(struct arena *arena, const struct point *point);
/* The same with `(...)` for each argument. */
char *point_shape(struct arena *arena, const struct point *point);
