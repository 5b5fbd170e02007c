/* Folded stacks: a line for each, with its frames from the outermost on, joined by semicolons, and a count.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/report.h"
#include "tools/profile/import.h"
#include "tools/profile/write.h"

void profile_write_folded(const struct profile *profile, struct buffer *out)
{
    vector_each(stack, &profile->stacks) {
        vector_each(frame, &(*stack)->frames) {
            buffer_add_text(out, frame == (*stack)->frames.items ? "" : ";");
            size_t start = out->length;
            buffer_add_text(out, (*frame)->name);
            /* The format has no way to escape one. */
            for (char *semicolon = out->bytes + start; (semicolon = strchr(semicolon, ';'));)
                *semicolon = ':';
            buffer_add_text(out, (*frame)->kind == PLACE_KERNEL ? FOLDED_KERNEL_MARK : "");
        }
        buffer_printf(out, " %" PRIu64 "\n", (*stack)->samples);
    }
}

bool folded_is_line(const char *line)
{
    const char *word = last_word(line);
    return word > after_blanks(line) && isdigit((unsigned char)*word);
}

static void add_frame(struct profile *profile, char *name, call_path *frames)
{
    size_t length = strlen(name);
    while (length && isblank((unsigned char)name[length - 1]))
        name[--length] = '\0';
    size_t mark = strlen(FOLDED_KERNEL_MARK);
    bool is_kernel = length > mark && strcmp(name + length - mark, FOLDED_KERNEL_MARK) == 0;
    if (is_kernel)
        name[length - mark] = '\0';
    if (length)
        vector_push(profile->arena, frames,
                    profile_place(profile, is_kernel ? PLACE_KERNEL : PLACE_USER, after_blanks(name), ""));
}

/* A program that counts in floating point writes "12.0". "12.000" may be twelve thousand. */
static bool read_whole_number(const char *word, uint64_t *count)
{
    const char *fraction = word + strspn(word, "0123456789");
    return read_count(word, count) || (fraction > word && *fraction == '.' && strlen(fraction + 1) != 3 &&
                                       !fraction[1 + strspn(fraction + 1, "0")]);
}

bool folded_read(struct import *import)
{
    call_path frames = {0};
    size_t stacks = 0;
    size_t with_two_counts = 0;
    for (size_t i = 0; i < import->lines.count; i++) {
        const char *line = after_blanks(import->lines.items[i]);
        const char *word = last_word(line);
        uint64_t count;
        bool has_count = read_whole_number(word, &count);
        /* A thread's name can start with '#' too. */
        if (!*line || (*line == '#' && !(has_count && line[1] != ' ' && strchr(line, ';'))))
            continue;
        if (!has_count && !strchr(line, ';') && !folded_is_line(line)) {
            import_skip(import, i);
            continue;
        }
        if (!has_count)
            return import_fail(import, i,
                               "a stack must end with a space and a whole number, in plain digits");
        char *names = arena_text(NULL, line, (size_t)(word - line) - (word > line));
        uint64_t other;
        stacks++;
        with_two_counts += last_word(names) > names && read_count(last_word(names), &other);
        frames.count = 0;
        for (char *rest = names, *name; (name = strsep(&rest, ";"));)
            add_frame(import->profile, name, &frames);
        free(names);
        if (!import_add(import, i, &frames, count))
            return false;
    }
    if (stacks && with_two_counts == stacks)
        report_warning("%s: each line ends with two numbers, as in a comparison of two profiles; the last is "
                       "taken as the count, and the other as part of a name",
                       import->name);
    return true;
}
