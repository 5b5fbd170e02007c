#include "tools/profile/import.h"

#include <stdlib.h>
#include <string.h>

#include "support/report.h"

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
    return profile_printable(arena, text);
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
    return profile_add(import->profile, frames, samples) ||
           import_fail(import, line, "the counts add up to more than 2^53");
}

static void add_utf8(struct buffer *text, uint32_t code)
{
    static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t *bytes = buffer_extend(text, 1 + more);
    for (size_t i = more; i > 0; i--, code >>= 6)
        bytes[i] = (uint8_t)(0x80 | (code & 0x3f));
    bytes[0] = (uint8_t)(LEADS[more] | code);
}

/* PowerShell writes this when output is redirected. iconv() would need a module of glibc's, which a portable
 * tscript cannot load. The first two bytes tell the order. */
static bool convert_utf16(const char *bytes, size_t size, struct buffer *text)
{
    enum {
        SURROGATE_MASK = 0xfc00,
        FIRST_HALF = 0xd800,
        SECOND_HALF = 0xdc00
    };
    size_t high = bytes[0] == '\xff';
    uint32_t first = 0;
    for (size_t at = 2; at + 1 < size; at += 2) {
        uint32_t unit = (uint32_t)(uint8_t)bytes[at + high] << 8 | (uint8_t)bytes[at + !high];
        if ((first != 0) != ((unit & SURROGATE_MASK) == SECOND_HALF))
            return false;
        uint32_t code = first ? 0x10000 + ((first - FIRST_HALF) << 10) + (unit - SECOND_HALF) : unit;
        first = (unit & SURROGATE_MASK) == FIRST_HALF ? unit : 0;
        if (!first)
            add_utf8(text, code);
    }
    return !first && size % 2 == 0;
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
    bool ok = true;
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        ok = convert_utf16(bytes, size, &text);
    else
        buffer_append(&text, bytes, size);
    ok = ok && (!text.length || !memchr(text.bytes, '\0', text.length));
    split_lines(import, buffer_finish(&text, import->profile->arena));
    return ok || problem_set(import->problem, "'%s' is not text; %s", import->name,
                             size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0
                                 ? "unpack it with gunzip, or if it is pprof's, open it with pprof"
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
    else if (import->event)
        return problem_set(import->problem, "-e chooses among pmcstat's events, and '%s' is not from pmcstat",
                           import->name);
    else if (has_line(&import->lines, dtrace_is_line))
        ok = dtrace_read(import);
    else if (has_line(&import->lines, folded_is_line))
        ok = folded_read(import);
    if (ok && import->profile->samples == before)
        return problem_set(
            import->problem,
            "'%s' has no samples; it should hold folded stacks such as 'main;work 12', DTrace's "
            "counts of stack() or ustack(), or the output of pmcstat -G",
            import->name);
    return ok && report_strays(import);
}

bool import_dtrace_output(struct import *import, const char *bytes, size_t size)
{
    return take_text(import, bytes, size) && dtrace_read(import) && report_strays(import);
}
