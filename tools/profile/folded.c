/* Folded stacks: a line for each, with its frames from the outermost on, joined by semicolons, and a count.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/report.h"
#include "tools/profile/readers/import.h"
#include "tools/profile/write.h"

enum {
    MOST_DECIMALS = 9
};

void profile_write_folded(const struct profile *profile, struct buffer *out)
{
    vector_each(stack, &profile->stacks.list) {
        vector_each(frame, &(*stack)->frames) {
            buffer_add_text(out, frame == (*stack)->frames.items ? "" : ";");
            size_t start = out->length;
            buffer_add_text(out, (*frame)->name);
            /* The format has no way to escape one. */
            for (char *semicolon = out->bytes + start; (semicolon = strchr(semicolon, ';'));)
                *semicolon = ':';
            buffer_add_text(out, (*frame)->kind == PLACE_KERNEL ? FOLDED_KERNEL_MARK : "");
        }
        buffer_printf(out, " %s\n", profile_count_text(profile, (*stack)->samples));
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

struct count {
    long double value;
    int written, needed; /* decimals */
};

/* "12", "1.5", or "2.5e-05". */
static bool read_amount(const char *word, struct count *count)
{
    const char *point = word + strspn(word, DIGITS);
    char *end;
    *count = (struct count){strtold(word, &end), *point == '.' ? (int)strspn(point + 1, DIGITS) : 0, 0};
    if (point == word || *end || word[strspn(word, DIGITS ".eE+-")])
        return false;
    long needed = count->written;
    while (needed && point[needed] == '0')
        needed--;
    const char *exponent = strpbrk(point, "eE");
    needed -= exponent ? (int)strtol(exponent + 1, NULL, 10) : 0;
    count->needed = needed < 0 ? 0 : (int)(needed < MOST_DECIMALS ? needed : MOST_DECIMALS);
    return true;
}

/* Keeps as many decimals as there is room for. Beside "45", "1.200" may mean twelve hundred. */
static bool choose_decimals(struct import *import)
{
    struct profile *profile = import->profile;
    long double total = (long double)profile->samples / profile_unit(profile);
    int decimals = 0;
    const char **grouped = NULL;
    bool has_whole = false;
    bool has_fraction = false;
    vector_each(line, &import->lines) {
        struct count count;
        if (**line == '#' || !read_amount(last_word(*line), &count))
            continue;
        bool may_be_grouped = count.written == 3 && count.value >= 1 && count.value < 1000;
        grouped = may_be_grouped && !grouped ? line : grouped;
        has_whole |= !count.written;
        has_fraction |= count.written && !may_be_grouped;
        decimals = count.needed > decimals ? count.needed : decimals;
        total += count.value;
    }
    if (grouped && has_whole && !has_fraction)
        return import_fail(import, (size_t)(grouped - import->lines.items),
                           "this point may separate thousands; remove it, or give every count decimals");
    int room = 0;
    for (; room < decimals && total * 20 < PROFILE_MOST_SAMPLES; room++)
        total *= 10;
    profile_refine(profile, room);
    return true;
}

static bool add_stack(struct import *import, size_t line, const call_path *frames, long double count)
{
    long double units = count * profile_unit(import->profile) + 0.5L;
    return (units < PROFILE_MOST_SAMPLES + 1 && profile_add(import->profile, frames, (uint64_t)units)) ||
           import_fail(import, line, TOO_MANY_SAMPLES);
}

bool folded_read(struct import *import)
{
    call_path frames = {0};
    size_t stacks = 0;
    size_t with_two_counts = 0;
    if (!choose_decimals(import))
        return false;
    for (size_t i = 0; i < import->lines.count; i++) {
        const char *line = after_blanks(import->lines.items[i]);
        const char *word = last_word(line);
        struct count count;
        bool has_count = read_amount(word, &count);
        /* A thread's name can start with '#' too. */
        if (!*line || (*line == '#' && !(has_count && line[1] != ' ' && strchr(line, ';'))))
            continue;
        if (!has_count && !strchr(line, ';') && !folded_is_line(line)) {
            import_skip(import, i);
            continue;
        }
        if (!has_count)
            return import_fail(import, i, "a stack must end with a space and a count, such as 12 or 1.5");
        char *names = arena_text(NULL, line, (size_t)(word - line) - (word > line));
        uint64_t other;
        stacks++;
        with_two_counts += last_word(names) > names && read_count(last_word(names), &other);
        frames.count = 0;
        for (char *rest = names, *name; (name = strsep(&rest, ";"));)
            add_frame(import->profile, name, &frames);
        free(names);
        if (!add_stack(import, i, &frames, count.value))
            return false;
    }
    if (stacks && with_two_counts == stacks)
        report_warning("%s: each line ends with two numbers, as in a comparison of two profiles; the last is "
                       "taken as the count, and the other as part of a name",
                       import->name);
    return true;
}
