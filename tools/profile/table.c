/* The table of hot spots. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "support/system/file.h"
#include "tools/profile/write.h"

enum {
    WIDEST_COLUMN = 48
};

struct row {
    const struct place *place;
    uint64_t self, total;
    const struct stack *last; /* so that recursion counts once */
};

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    if (a->self != b->self)
        return a->self > b->self ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    int order = strcmp(a->place->name, b->place->name);
    return order ? order : strcmp(a->place->file, b->place->file);
}

/* Every wait ends in the scheduler, and every allocation in malloc(). So they are charged to the script's
 * innermost function that has a source, or else to the caller of the system's libraries. */
static const struct place *charged_place(const struct profile *profile, const struct stack *stack)
{
    static const char LIBRARIES[] =
        "@(libc|libstdc++|libc++|libpthread|ld|libjemalloc|libtcmalloc*|libmimalloc)[-.]*";
    const struct place *charged = NULL;
    const struct place *last = NULL;
    for (size_t i = stack->frames.count - stack_is_held(stack);
         i-- > 0 && profile->measure != MEASURE_SAMPLES;) {
        const struct place *place = stack->frames.items[i];
        if (place->kind == PLACE_SCRIPT && *place->file)
            return place;
        last = last || place->kind == PLACE_KERNEL ? last : place;
        if (!charged && place->kind == PLACE_USER &&
            fnmatch(LIBRARIES, file_base_name(place->file), FNM_EXTMATCH) != 0)
            charged = place;
    }
    return charged ? charged : last ? last : vector_last(&stack->frames);
}

static bool is_listed(const struct profile *profile, const struct place *place)
{
    return place->kind != PLACE_LABEL && (place->kind != PLACE_KERNEL || profile->measure == MEASURE_SAMPLES);
}

/* Returns the number of rows, which come first in `rows`. */
static size_t count_rows(const struct profile *profile, bool only_held, struct row *rows)
{
    vector_each(item, &profile->stacks.list) {
        const struct stack *stack = *item;
        if (only_held && !stack_is_held(stack))
            continue;
        rows[charged_place(profile, stack)->number].self += stack->samples;
        vector_each(frame, &stack->frames) {
            struct row *row = &rows[(*frame)->number];
            row->total += row->last == stack ? 0 : stack->samples;
            row->last = stack;
            row->place = *frame;
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < profile->places.count; i++)
        if (rows[i].self || (rows[i].place && is_listed(profile, rows[i].place)))
            rows[count++] = rows[i];
    qsort(rows, count, sizeof *rows, compare_rows);
    return count;
}

static const char *file_of(const struct place *place)
{
    return *place->file || place->kind != PLACE_KERNEL ? file_base_name(place->file) : "kernel";
}

static int characters_in(const char *text)
{
    int count = 0;
    for (; *text && count <= WIDEST_COLUMN; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void add_names(struct buffer *out, const char *name, int width, const char *file)
{
    int gap = width > characters_in(name) ? width - characters_in(name) : 0;
    buffer_printf(out, "  %s%*s%s\n", name, *file ? gap + 2 : 0, "", file);
}

static void add_table(const struct profile *profile, bool only_held, size_t most, struct buffer *out)
{
    static const char *const HEADINGS[] = {"SAMPLES", "WAITING", "BYTES"};
    struct row *rows = arena_array(profile->arena, struct row, profile->places.count + 1);
    size_t count = count_rows(profile, only_held, rows);
    size_t shown = count < most ? count : most;
    int width = (int)strlen("FUNCTION");
    bool has_files = false;
    for (size_t i = 0; i < shown; i++) {
        int length = characters_in(rows[i].place->name);
        width = length > width && length <= WIDEST_COLUMN ? length : width;
        has_files |= *file_of(rows[i].place) != '\0';
    }
    buffer_printf(out, "\n%7s %7s %9s", "SELF", "TOTAL", only_held ? "HELD" : HEADINGS[profile->measure]);
    add_names(out, "FUNCTION", width, has_files ? "FILE" : "");
    uint64_t rest = 0;
    for (size_t i = 0; i < count; i++)
        rest += rows[i].self;
    double scale = rest ? 100 / (double)rest : 0;
    for (const struct row *row = rows; row < rows + shown; row++) {
        buffer_printf(out, "%6.1f%% %6.1f%% %9s", (double)row->self * scale, (double)row->total * scale,
                      profile_amount_text(profile, row->self));
        add_names(out, row->place->name, width, file_of(row->place));
        rest -= row->self;
    }
    if (rest)
        buffer_printf(out, "%6.1f%% %7s %9s  (the rest)\n", (double)rest * scale, "",
                      profile_amount_text(profile, rest));
}

void profile_write_table(const struct profile *profile, size_t most, struct buffer *out)
{
    buffer_printf(out, "%s\n", profile_summary(profile));
    add_table(profile, false, most, out);
    if (profile->measure == MEASURE_BYTES)
        add_table(profile, true, most, out);
}
