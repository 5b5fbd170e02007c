#include "tools/profile/readers/import.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "support/printable.h"
#include "support/report.h"
#include "support/utf8.h"

#define PERF_DATA "PERFILE2"

enum {
    QUOTED_BYTES = 60
};

const char *after_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

const char *last_word(const char *text)
{
    const char *word = text + strlen(text);
    while (word > text && word[-1] != ' ' && word[-1] != '\t')
        word--;
    return word;
}

bool read_count(const char *text, uint64_t *count)
{
    *count = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")];
}

static const char *quote(const struct import *import, size_t line)
{
    struct arena *arena = import->profile->arena;
    const char *text = after_blanks(import->lines.items[line]);
    size_t length = strlen(text);
    if (length > QUOTED_BYTES)
        text = arena_printf(arena, "%.*s...%s", QUOTED_BYTES / 2, text, text + length - QUOTED_BYTES / 2);
    return printable_text(arena, text);
}

bool import_fail(struct import *import, size_t line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(import->profile->arena, format, arguments);
    va_end(arguments);
    return problem_set(import->problem, "%s:%zu: %s: '%s'", import->name, line + 1, text,
                       quote(import, line));
}

void import_skip(struct import *import, size_t line)
{
    if (!import->stray_count++)
        import->first_stray = line;
}

bool import_add(struct import *import, size_t line, const call_path *frames, uint64_t samples)
{
    uint64_t units;
    return (!__builtin_mul_overflow(samples, profile_unit(import->profile), &units) &&
            profile_add(import->profile, frames, units)) ||
           import_fail(import, line, TOO_MANY_SAMPLES);
}

bool import_choose_event(struct import *import, const text_list *events, const char **chosen)
{
    struct profile *profile = import->profile;
    *chosen = NULL;
    vector_each(event, events)
        if (!import->event || strcasecmp(*event, import->event) == 0)
            *chosen = *event;
    if (import->event ? !*chosen : events->count > 1)
        return problem_set(import->problem, "'%s' has these events, so choose one with -e: %s", import->name,
                           events->count
                               ? printable_text(profile->arena, text_list_join(profile->arena, events, ", "))
                               : "(none is named)");
    const char *name = *chosen ? printable_text(profile->arena, *chosen) : profile->event;
    if (profile->event && strcmp(name, profile->event) != 0)
        return problem_set(import->problem, "'%s' has samples of %s, which cannot be added to those of %s",
                           import->name, name, profile->event);
    profile->event = name;
    return true;
}

static void split_lines(struct import *import, char *text)
{
    static const char MARK[] = "\xef\xbb\xbf";
    while (*text) {
        char *end = text + strcspn(text, "\r\n");
        /* A terminal adds a carriage return even where there is one. */
        size_t returns = strspn(end, "\r");
        char *next = end[returns] == '\n' ? end + returns + 1 : end + (*end != '\0');
        while (end > text && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
        *end = '\0';
        vector_push(import->profile->arena, &import->lines,
                    strncmp(text, MARK, strlen(MARK)) == 0 ? text + strlen(MARK) : text);
        text = next;
    }
}

static bool take_text(struct import *import, const char *bytes, size_t size)
{
    struct buffer text = {0};
    bool ok = utf8_from_file(bytes, size, &text) && (!text.length || !memchr(text.bytes, '\0', text.length));
    split_lines(import, buffer_finish(&text, import->profile->arena));
    return ok || problem_set(import->problem, "'%s' is not text; %s", import->name,
                             size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0
                                 ? "unpack it with gunzip, or if it is pprof's, open it with pprof"
                             : size >= strlen(PERF_DATA) && memcmp(bytes, PERF_DATA, strlen(PERF_DATA)) == 0
                                 ? "it must first go through 'perf script -i FILE'"
                                 : "it has NUL bytes. If it is a log of pmcstat, it must first go through "
                                   "'pmcstat -R LOG -G FILE'");
}

static bool has_line(const text_list *lines, bool (*test)(const char *line))
{
    vector_each(line, lines)
        if (test(*line))
            return true;
    return false;
}

static bool report_strays(const struct import *import)
{
    if (import->stray_count)
        report_warning("%s:%zu: skipped a line that is no part of the profile%s: '%s'", import->name,
                       import->first_stray + 1,
                       import->stray_count > 1
                           ? arena_printf(import->profile->arena, ", and %zu more", import->stray_count - 1)
                           : "",
                       quote(import, import->first_stray));
    return true;
}

bool import_profile(struct import *import, const char *bytes, size_t size)
{
    if (!take_text(import, bytes, size))
        return false;
    uint64_t before = import->profile->samples;
    bool ok = true;
    if (has_line(&import->lines, pmcstat_is_line))
        ok = pmcstat_read(import);
    else if (has_line(&import->lines, perf_script_is_line))
        ok = perf_script_read(import);
    else if (import->event)
        return problem_set(import->problem,
                           "-e chooses among the events of perf or pmcstat, and '%s' is from neither",
                           import->name);
    else if (has_line(&import->lines, dtrace_is_line))
        ok = dtrace_read(import);
    else if (has_line(&import->lines, perf_script_is_frame))
        return problem_set(import->problem,
                           "'%s' is from perf script, but not with its default fields; leave out -F",
                           import->name);
    else if (has_line(&import->lines, folded_is_line))
        ok = folded_read(import);
    if (ok && import->profile->samples == before)
        return problem_set(
            import->problem,
            "'%s' has no samples; it should hold folded stacks such as 'main;work 12', DTrace's "
            "counts of stack() or ustack(), or the output of perf script or pmcstat -G",
            import->name);
    return ok && report_strays(import);
}

bool import_dtrace_output(struct import *import, const char *bytes, size_t size)
{
    return take_text(import, bytes, size) && dtrace_read(import) && report_strays(import);
}

bool import_pmcstat_output(struct import *import, const char *bytes, size_t size)
{
    return take_text(import, bytes, size) && pmcstat_read(import) && report_strays(import);
}
