/* Errors and warnings about a script. Passes collect them, and whoever asked for the compilation shows them.
 */
#pragma once

#include <stdio.h>

#include "lang/syntax/source.h"
#include "lang/syntax/tags.h"
#include "support/spelling.h"

struct diagnostic_note {
    struct span span;
    const char *text;
};

struct diagnostic {
    bool is_error;
    enum diagnostic_tag tag;
    struct span span;
    const char *text;
    const char *hint;
    VECTOR(struct diagnostic_note) notes;
};

struct diagnostics {
    struct arena *arena;
    VECTOR(struct diagnostic *) list;
    size_t error_count;
    /* The line of the script that brought in the library code being checked, if any. */
    const struct span *cause;
};

struct diagnostic *diagnose_error(struct diagnostics *diagnostics, struct span span, enum diagnostic_tag tag,
                                  const char *format, ...) PRINTF_LIKE(4);
struct diagnostic *diagnose_warning(struct diagnostics *diagnostics, struct span span,
                                    enum diagnostic_tag tag, const char *format, ...) PRINTF_LIKE(4);
void diagnostic_add_note(struct diagnostics *diagnostics, struct diagnostic *diagnostic, struct span span,
                         const char *text);

void diagnostics_print(const struct diagnostics *diagnostics, FILE *stream, bool warnings, bool colour);

enum colouring {
    COLOUR_IF_IT_SUITS,
    COLOUR_NEVER,
    COLOUR_ALWAYS,
};

/* The same on standard error. */
void diagnostics_show(const struct diagnostics *diagnostics, bool warnings, enum colouring colouring);
