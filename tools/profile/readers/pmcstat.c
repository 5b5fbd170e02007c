/* The call graphs of `pmcstat -G`.
 *
 * Each event has a heading, "@ EVENT [N samples]", and a tree for each function that was sampled. A line is
 * "SHARE% [COUNT] FUNCTION @ FILE", and its callers follow, indented by one more space. A count includes
 * those of the callers. The file is left out where it is that of the line before. */
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"
#include "support/report.h"
#include "tools/profile/readers/import.h"

struct call {
    const struct place *place;
    size_t line, indent;
    uint64_t rest; /* the samples that no caller has claimed so far */
};

struct reader {
    struct import *import;
    VECTOR(struct call) open; /* from the sampled function to the last caller read */
    call_path frames;
    const char *file;
    uint64_t in_heading;      /* the present one, or 0 */
    uint64_t promised, found; /* by all headings, and in all trees */
};

/* Returns what follows the count, or NULL if this is no line of a tree. */
static const char *read_call(const char *line, uint64_t *count)
{
    const char *share = after_blanks(line);
    const char *next = share + strspn(share, "0123456789.,");
    if (next == share || *next != '%' || *(next = after_blanks(next + 1)) != '[')
        return NULL;
    size_t digits = strspn(++next, "0123456789");
    *count = strtoull(next, NULL, 10);
    return digits && next[digits] == ']' && next[digits + 1] ? after_blanks(next + digits + 1) : NULL;
}

bool pmcstat_is_line(const char *line)
{
    uint64_t count;
    return read_call(line, &count);
}

/* Returns the event, or NULL if this is no heading. */
static const char *read_heading(struct arena *arena, const char *line, uint64_t *count)
{
    line = after_blanks(line);
    const char *bracket = strncmp(line, "@ ", 2) == 0 ? strstr(line + 2, " [") : NULL;
    if (!bracket || strcmp(last_word(line), "samples]") != 0)
        return NULL;
    *count = strtoull(bracket + 2, NULL, 10);
    return printable_text(arena, arena_text(arena, line + 2, (size_t)(bracket - line - 2)));
}

static bool choose_event(struct import *import)
{
    struct arena *arena = import->profile->arena;
    text_list events = {0};
    vector_each(line, &import->lines) {
        const char *event = read_heading(arena, *line, &(uint64_t){0});
        if (event)
            text_list_add(arena, &events, event);
    }
    return import_choose_event(import, &events, &(const char *){NULL});
}

/* Ends the calls that are indented this far or further. */
static bool close_calls(struct reader *reader, size_t indent)
{
    for (; reader->open.count && vector_last(&reader->open).indent >= indent; reader->open.count--) {
        const struct call *last = &vector_last(&reader->open);
        reader->frames.count = 0;
        for (size_t i = reader->open.count; last->rest && i-- > 0;)
            vector_push(reader->import->profile->arena, &reader->frames, reader->open.items[i].place);
        if (!import_add(reader->import, last->line, &reader->frames, last->rest))
            return false;
    }
    return true;
}

static size_t indent_of(const char *line)
{
    size_t column = 0;
    for (; *line == ' ' || *line == '\t'; line++)
        column = *line == '\t' ? column / 8 * 8 + 8 : column + 1;
    return column;
}

/* Text that was pasted from a web page or a mail often starts every line at the margin. */
static bool has_share_of_root(const struct reader *reader, size_t line, uint64_t count)
{
    double share = strtod(reader->import->lines.items[line], NULL);
    double excess = reader->in_heading ? share - 100 * (double)count / (double)reader->in_heading : 0;
    return excess < 1;
}

static bool open_call(struct reader *reader, size_t line, const char *text, uint64_t count)
{
    struct profile *profile = reader->import->profile;
    size_t indent = indent_of(reader->import->lines.items[line]);
    if (!close_calls(reader, indent))
        return false;
    if (reader->open.count && count > vector_last(&reader->open).rest)
        return import_fail(reader->import, line,
                           "the callers have more samples than the function on line %zu",
                           vector_last(&reader->open).line + 1);
    if (!reader->open.count && !has_share_of_root(reader, line, count))
        return import_fail(reader->import, line,
                           "this has the share of a caller, but has lost its indentation");
    if (reader->open.count)
        vector_last(&reader->open).rest -= count;
    else
        reader->found += count;
    const char *at = strstr(text, " @ ");
    reader->file = at ? after_blanks(at + 3) : reader->file;
    char *name = arena_text(NULL, text, at ? (size_t)(at - text) : strlen(text));
    enum place_kind kind = strstr(reader->file, "/boot/") ? PLACE_KERNEL : PLACE_USER;
    vector_push(profile->arena, &reader->open,
                (struct call){profile_place(profile, kind, name, reader->file), line, indent, count});
    free(name);
    return true;
}

bool pmcstat_read(struct import *import)
{
    struct reader reader = {.import = import, .file = ""};
    if (!choose_event(import))
        return false;
    bool is_wanted = true;
    for (size_t i = 0; i < import->lines.count; i++) {
        const char *line = import->lines.items[i];
        uint64_t count;
        const char *event = read_heading(import->profile->arena, line, &count);
        const char *call = event ? NULL : read_call(line, &count);
        if (event) {
            is_wanted = strcmp(event, import->profile->event) == 0;
            reader.in_heading = count;
            reader.promised += is_wanted ? count : 0;
        } else if (!call && *line) {
            import_skip(import, i);
        } else if (call && is_wanted && !open_call(&reader, i, call, count)) {
            return false;
        }
    }
    if (reader.found < reader.promised) {
        report_warning("'%s' has fewer samples than its heading says, so it may be cut short", import->name);
        import->profile->shortfalls[SHORT_LOST] += reader.promised - reader.found;
    }
    return close_calls(&reader, 0);
}
