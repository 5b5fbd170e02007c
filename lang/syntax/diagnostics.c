#include "lang/syntax/diagnostics.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/printable.h"

enum {
    MAX_SHOWN = 20,
    MAX_TRAIL = 6,
    QUOTE_WIDTH = 160
};

static const char *const TAG_SPELLINGS[] = {
#define TAG(name, spelling, meaning) spelling,
    DIAGNOSTIC_TAGS(TAG)
#undef TAG
};

void diagnostic_add_note(struct diagnostics *diagnostics, struct diagnostic *diagnostic, struct span span,
                         const char *text)
{
    if (span.source)
        vector_push(diagnostics->arena, &diagnostic->notes, (struct diagnostic_note){span, text});
}

/* One piece of text can be checked once per probe point that it serves. */
static bool is_repeat(const struct diagnostics *diagnostics, const struct diagnostic *fresh)
{
    vector_each(old, &diagnostics->list)
        if ((*old)->span.source == fresh->span.source && (*old)->span.start == fresh->span.start &&
            (*old)->tag == fresh->tag)
            return true;
    return false;
}

static void add_trail(struct diagnostics *diagnostics, struct diagnostic *diagnostic)
{
    int depth = 0;
    for (const struct span *use = diagnostic->span.from; use; use = use->from)
        if (depth++ < MAX_TRAIL || !use->from)
            diagnostic_add_note(diagnostics, diagnostic, *use, "expanded from here");
    if (diagnostics->cause && !span_in_script(&diagnostic->span))
        diagnostic_add_note(diagnostics, diagnostic, *diagnostics->cause, "needed by this line");
}

static struct diagnostic *add(struct diagnostics *diagnostics, struct diagnostic fields, const char *format,
                              va_list arguments)
{
    struct diagnostic *diagnostic = arena_copy(diagnostics->arena, &fields, sizeof fields);
    diagnostic->text = arena_vprintf(diagnostics->arena, format, arguments);
    add_trail(diagnostics, diagnostic);
    size_t warning_count = diagnostics->list.count - diagnostics->error_count;
    if ((fields.is_error ? diagnostics->error_count : warning_count) < MAX_SHOWN &&
        !is_repeat(diagnostics, diagnostic)) {
        vector_push(diagnostics->arena, &diagnostics->list, diagnostic);
        diagnostics->error_count += fields.is_error;
    }
    return diagnostic;
}

struct diagnostic *diagnose_error(struct diagnostics *diagnostics, struct span span, enum diagnostic_tag tag,
                                  const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct diagnostic fields = {.is_error = true, .tag = tag, .span = span};
    struct diagnostic *diagnostic = add(diagnostics, fields, format, arguments);
    va_end(arguments);
    return diagnostic;
}

struct diagnostic *diagnose_warning(struct diagnostics *diagnostics, struct span span,
                                    enum diagnostic_tag tag, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct diagnostic *diagnostic =
        add(diagnostics, (struct diagnostic){.tag = tag, .span = span}, format, arguments);
    va_end(arguments);
    return diagnostic;
}

struct printer {
    FILE *stream;
    bool colour;
};

static void print_coloured(const struct printer *printer, const char *colour, const char *text)
{
    if (printer->colour)
        fprintf(printer->stream, "\033[%sm%s\033[0m", colour, text);
    else
        fputs(text, printer->stream);
}

static void print_heading(const struct printer *printer, const struct span *span, const char *colour,
                          const char *severity)
{
    if (span->source) {
        struct position position = source_position(span->source, span->start);
        fprintf(printer->stream, "%s:%u:%u: ", span->source->name, position.line, position.column);
    } else {
        fputs("tscript: ", printer->stream);
    }
    print_coloured(printer, colour, severity);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void print_quote(const struct printer *printer, const struct span *span)
{
    if (!span->source)
        return;
    struct position position = source_position(span->source, span->start);
    const char *mark = span->source->text + span->start;
    const char *start = mark - position.line_text > QUOTE_WIDTH ? mark - QUOTE_WIDTH / 2 : position.line_text;
    const char *end = position.line_text + position.line_length;
    if (end < mark)
        end = mark;
    if (end - mark > QUOTE_WIDTH)
        end = mark + QUOTE_WIDTH;

    fprintf(printer->stream, "%5u | ", position.line);
    for (const char *c = start; c < end; c++)
        fputc((unsigned char)*c < ' ' && *c != '\t' ? '?' : *c, printer->stream);
    fputs("\n      | ", printer->stream);
    for (const char *c = start; c < mark; c++)
        if (source_count_characters(c, 1))
            fputc(*c == '\t' ? '\t' : ' ', printer->stream);
    char underline[QUOTE_WIDTH + 2] = {0};
    memset(underline, '~',
           source_count_characters(mark, least(span->end - span->start, (size_t)(end - mark))));
    underline[0] = '^';
    print_coloured(printer, "1;32", underline);
    fputc('\n', printer->stream);
}

void diagnostics_print(const struct diagnostics *diagnostics, FILE *stream, bool warnings, bool colour)
{
    struct printer printer = {stream, colour};
    vector_each(item, &diagnostics->list) {
        const struct diagnostic *diagnostic = *item;
        /* Beside an error, warnings are mostly its echoes. */
        if (!diagnostic->is_error && (!warnings || diagnostics->error_count))
            continue;
        print_heading(&printer, &diagnostic->span, diagnostic->is_error ? "1;31" : "1;35",
                      diagnostic->is_error ? "error:" : "warning:");
        fprintf(stream, " %s [%s]\n", printable_lines(diagnostics->arena, diagnostic->text),
                TAG_SPELLINGS[diagnostic->tag]);
        print_quote(&printer, &diagnostic->span);
        vector_each(note, &diagnostic->notes) {
            print_heading(&printer, &note->span, "1;36", "note:");
            fprintf(stream, " %s\n", printable_lines(diagnostics->arena, note->text));
            print_quote(&printer, &note->span);
        }
        if (diagnostic->hint) {
            print_coloured(&printer, "1;36", "hint:");
            fprintf(stream, " %s\n", printable_lines(diagnostics->arena, diagnostic->hint));
        }
    }
    if (diagnostics->error_count >= MAX_SHOWN)
        fprintf(stream, "tscript: stopped after %d errors\n", MAX_SHOWN);
}

void diagnostics_show(const struct diagnostics *diagnostics, bool warnings, enum colouring colouring)
{
    const char *terminal = getenv("TERM");
    bool colour =
        isatty(STDERR_FILENO) && !getenv("NO_COLOR") && !(terminal && strcmp(terminal, "dumb") == 0);
    diagnostics_print(diagnostics, stderr, warnings, colouring ? colouring == COLOUR_ALWAYS : colour);
}
