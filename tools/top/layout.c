#include "tools/top/layout.h"

#include <inttypes.h>
#include <string.h>

#include "support/buffer.h"
#include "support/system/clock.h"
#include "tools/top/text.h"

enum {
    LEAST_NAME_WIDTH = 12,
    SHORT_FIGURE = 7,
    WHOLE_FIGURE = 12,
    LONGEST_WHOLE = 99999, /* the screen rounds larger figures */
};

/* Where room is short, the higher ranks go first. A width of 0 is that of a figure. */
static const struct {
    const char *title;
    size_t width;
    int rank;
} STYLES[COLUMNS] = {
    [COLUMN_SHARE] = {"CPU%", 6, 1},      [COLUMN_TIME] = {"CPU-MS", 11, 3},
    [COLUMN_TOTAL] = {"BYTES", 0, 3},     [COLUMN_READ] = {"READ", 0, 1},
    [COLUMN_WRITTEN] = {"WRITTEN", 0, 1}, [COLUMN_EVENTS] = {"EVENTS", 0, 1},
    [COLUMN_THREADS] = {"THREADS", 7, 4}, [COLUMN_PID] = {"PID", 7, -1},
    [COLUMN_TID] = {"TID", 7, -2},        [COLUMN_PPID] = {"PPID", 7, 5},
    [COLUMN_DESCRIPTOR] = {"FD", 4, 4},   [COLUMN_NAME] = {"NAME", LEAST_NAME_WIDTH, 0},
};

const char *layout_title(const struct history *history, enum column column)
{
    return STYLES[column].title ? STYLES[column].title : history->counters.items[column - COLUMN_COUNTERS];
}

const char *layout_view_name(struct table *table, enum view view, bool by_thread)
{
    static const char *const NAMES[VIEWS] = {"CPU", "Counters", "I/O", "Events"};
    const char *whole = view == VIEW_IO ? "process and file" : "process";
    return arena_printf(&table->arena, "%s by %s", NAMES[view], by_thread ? "thread" : whole);
}

const char *layout_absence(enum view view)
{
    static const char *const SENTENCES[VIEWS] = {
        "These events are not the kernel's, so they say nothing of CPU time.",
        "These events carry no counters. Record with a context such as perf:page-fault.",
        "These events are not the kernel's, so they say nothing of I/O.",
        "There are no events of programs here, such as those of tracef().",
    };
    return SENTENCES[view];
}

static size_t width_of(const struct layout *layout, enum column column)
{
    size_t title = strlen(layout_title(layout->table->history, column));
    size_t figure = layout->width ? SHORT_FIGURE : WHOLE_FIGURE;
    size_t width = STYLES[column].width ? STYLES[column].width : figure;
    return title > width ? title : width;
}

void layout_fit(struct layout *layout, enum column kept)
{
    struct column_list *columns = &layout->columns;
    for (;;) {
        size_t needed = 0;
        size_t victim = COLUMNS;
        for (size_t i = 0; i < columns->count; i++) {
            enum column column = columns->items[i];
            needed += width_of(layout, column) + (i > 0);
            if (column != kept && column != COLUMN_NAME &&
                (victim == COLUMNS || STYLES[column].rank >= STYLES[columns->items[victim]].rank))
                victim = i;
        }
        if (needed <= layout->width || victim == COLUMNS)
            return;
        memmove(columns->items + victim, columns->items + victim + 1,
                (--columns->count - victim) * sizeof(enum column));
    }
}

/* Bytes go in steps of 1024, and counts in steps of 1000. */
static const char *amount(const struct layout *layout, uint64_t value, double step)
{
    struct arena *arena = &layout->table->arena;
    if (!layout->width || value <= LONGEST_WHOLE)
        return arena_printf(arena, "%" PRIu64, value);
    const char *unit = "KMGTPE";
    double scaled = (double)value / step;
    for (; scaled >= step; unit++)
        scaled /= step;
    return arena_printf(arena, "%.1f%c", scaled, *unit);
}

const char *layout_cell(const struct layout *layout, const struct row *row, enum column column)
{
    struct arena *arena = &layout->table->arena;
    const struct interval *interval = layout->table->interval;
    uint64_t value = table_value(row, column);
    if (column == COLUMN_NAME)
        return *row->is.name ? text_escape(arena, row->is.name) : "(unknown)";
    if (column == COLUMN_SHARE)
        return arena_printf(arena, "%.1f", 100 * (double)value / (double)(interval->end - interval->start));
    if (column == COLUMN_TIME)
        return arena_printf(arena, "%.*f", layout->width ? 1 : 3, (double)value / MILLISECOND);
    if (column >= COLUMN_PID)
        return (int64_t)value == NO_ID ? "-" : arena_printf(arena, "%" PRId64, (int64_t)value);
    return amount(layout, value, column == COLUMN_TOTAL || column < COLUMN_EVENTS ? 1024 : 1000);
}

/* `row` is NULL for the heading. */
static const char *line_for(const struct layout *layout, const struct row *row)
{
    struct arena *arena = &layout->table->arena;
    struct buffer line = {0};
    buffer_add_text(&line, "");
    for (size_t i = 0; i < layout->columns.count; i++) {
        enum column column = layout->columns.items[i];
        const char *cell =
            row ? layout_cell(layout, row, column) : layout_title(layout->table->history, column);
        bool is_file = row && row->kind == ROW_FILE;
        buffer_add_text(&line, i ? " " : "");
        if (column != COLUMN_NAME) {
            buffer_printf(&line, "%*s", (int)width_of(layout, column), cell);
            continue;
        }
        buffer_add_text(&line, is_file ? "  " : "");
        buffer_add_text(&line, layout->width > line.length
                                   ? text_shorten(arena, cell, layout->width - line.length, is_file)
                                   : cell);
    }
    return buffer_finish(&line, arena);
}

const char *layout_heading(const struct layout *layout)
{
    return line_for(layout, NULL);
}

const char *layout_row(const struct layout *layout, const struct row *row)
{
    return line_for(layout, row);
}

static const char *moment(struct table *table, int64_t time)
{
    char text[64];
    time_t seconds = time / SECOND;
    struct tm parts;
    if (!table->history->has_dates || !localtime_r(&seconds, &parts) ||
        !strftime(text, sizeof text, "%F %T", &parts))
        return arena_printf(&table->arena, "%.3f", (double)time / SECOND);
    return arena_printf(&table->arena, "%s.%03" PRId64, text, time % SECOND / MILLISECOND);
}

const char *layout_span(struct table *table)
{
    const struct interval *interval = table->interval;
    return arena_printf(&table->arena, "%s +%.3f s", moment(table, interval->start),
                        (double)(interval->end - interval->start) / SECOND);
}

text_list layout_summary(const struct layout *layout)
{
    static const char *const KINDS[ACTOR_KINDS] = {"threads", "files"};
    struct arena *arena = &layout->table->arena;
    const struct interval *interval = layout->table->interval;
    const struct row all = {.figures = layout->table->total};
    text_list phrases = {0};
    if (interval->lost)
        vector_push(arena, &phrases, arena_printf(arena, "LOST %" PRIu64 " events", interval->lost));
    if (!layout->table->history->has_system_events) {
        vector_push(arena, &phrases,
                    arena_printf(arena, "events %s", layout_cell(layout, &all, COLUMN_EVENTS)));
        return phrases;
    }
    const char *share = arena_printf(arena, "CPU %s%%", layout_cell(layout, &all, COLUMN_SHARE));
    vector_push(arena, &phrases,
                interval->cpus ? arena_printf(arena, "%s of %" PRIu64 "%%", share, 100 * interval->cpus)
                               : share);
    for (enum actor_kind kind = 0; kind < ACTOR_KINDS; kind++) {
        const struct census *census = &interval->census[kind];
        vector_push(arena, &phrases,
                    arena_printf(arena, "%s %" PRIu64 " (+%" PRIu64 " -%" PRIu64 ")", KINDS[kind],
                                 census->present, census->born, census->ended));
    }
    vector_push(arena, &phrases, arena_printf(arena, "read %s", layout_cell(layout, &all, COLUMN_READ)));
    vector_push(arena, &phrases,
                arena_printf(arena, "written %s", layout_cell(layout, &all, COLUMN_WRITTEN)));
    return phrases;
}
