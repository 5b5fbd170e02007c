#include "tools/top/screen/page.h"

#include <inttypes.h>

#include "tools/top/layout.h"
#include "tools/top/text.h"

enum {
    GUTTER = 2,        /* for the marks of the selection and of highlights */
    ROOMY_HEIGHT = 10, /* below this, the summary and the keys make way for rows */
    LABEL_WIDTH = 20,
};

static const char *const HELP[] = {
    "F2 or 2      CPU",
    "F3 or 3      performance counters",
    "F4 or 4      I/O, with the busiest files",
    "F5 or 5      events of programs",
    "t            threads, or processes",
    "Up, k        select the row above",
    "Down, j      select the row below",
    "PgUp, PgDn   move by a page",
    "Enter        details of the selection, and back",
    "Space        highlight the selection",
    "< >          sort by another column",
    "r            preferences: Space toggles a column, s sorts",
    "p            pause, or go on",
    "Left, Right  the interval before, which pauses, or after",
    "Home, End    the oldest interval, or the newest",
    "Esc          back, or to the first row",
    "q            quit",
};

#define PRINT(page, ...) arena_printf(&(page)->table.arena, __VA_ARGS__)

static void add(struct page *page, line_list *lines, enum tone tone, const char *text)
{
    vector_push(&page->table.arena, lines, (struct line){text, tone, false});
}

static size_t room_left(const struct page *page)
{
    size_t used = page->lines.count + (page->height >= ROOMY_HEIGHT);
    return page->height > used ? page->height - used : 0;
}

/* Joins as many of the phrases as fit, and leaves the rest in the list. */
static const char *take_phrases(struct page *page, text_list *phrases)
{
    const char *line = "";
    for (; phrases->count; phrases->items++, phrases->count--) {
        const char *longer = PRINT(page, "%s%s%s", line, *line ? "  " : "", *phrases->items);
        if (*line && text_width(longer) > page->width)
            break;
        line = longer;
    }
    return line;
}

/* ---- The frame ---- */

static const char *state_of(const struct browser *browser)
{
    bool is_last = browser->interval + 1 >= browser->history->count;
    if (browser->is_paused)
        return "paused";
    if (browser->ending && is_last)
        return browser->ending;
    return browser->keeps_up && browser->is_live ? "live" : "playing";
}

static void add_header(struct page *page)
{
    const struct browser *browser = page->browser;
    const char *parts[] = {
        PRINT(page, "%s %zu/%zu", state_of(browser), browser->interval + 1, browser->history->count),
        layout_span(&page->table), text_escape(&page->table.arena, browser->history->host)};
    add(page, &page->lines, TONE_BAR, take_phrases(page, &(text_list){parts, COUNT_OF(parts), 0}));
    if (browser->cause)
        add(page, &page->lines, TONE_WARNING, text_escape(&page->table.arena, browser->cause));
    bool has_lost = page->table.interval->lost;
    text_list summary = layout_summary(&(struct layout){.table = &page->table, .width = page->width});
    /* It has the same two lines in every interval, so that the rows keep their places. */
    for (int i = 0; i < 2 && page->height >= ROOMY_HEIGHT; i++)
        add(page, &page->lines, has_lost && !i ? TONE_WARNING : TONE_PLAIN, take_phrases(page, &summary));
}

static void add_footer(struct page *page)
{
    static const char *LIST[] = {"q quit",          "? help",    "F2 CPU",    "F3 counters",
                                 "F4 I/O",          "t threads", "p pause",   "Enter details",
                                 "Left/Right time", "</> sort",  "r columns", "Space mark"};
    static const char *WITH_EVENTS[] = {"q quit",        "? help",          "F2 CPU",    "F3 counters",
                                        "F4 I/O",        "F5 events",       "t threads", "p pause",
                                        "Enter details", "Left/Right time", "</> sort"};
    static const char *DETAILS[] = {"q quit",          "Enter back", "Up/Down scroll",
                                    "Left/Right time", "</> sort",   "r columns"};
    static const char *PREFERENCES[] = {"r back", "Space show or hide", "s sort", "Up/Down select"};
    static const char *HELPING[] = {"? back", "Up/Down scroll"};
    const struct browser *browser = page->browser;
    text_list keys = {LIST, COUNT_OF(LIST), 0};
    if (browser->history->has_user_events)
        keys = (text_list){WITH_EVENTS, COUNT_OF(WITH_EVENTS), 0};
    if (browser->panel == PANEL_PREFERENCES)
        keys = (text_list){PREFERENCES, COUNT_OF(PREFERENCES), 0};
    else if (browser->panel == PANEL_HELP)
        keys = (text_list){HELPING, COUNT_OF(HELPING), 0};
    else if (browser->shows_details)
        keys = (text_list){DETAILS, COUNT_OF(DETAILS), 0};
    while (room_left(page))
        add(page, &page->lines, TONE_PLAIN, "");
    add(page, &page->lines, TONE_BAR, take_phrases(page, &keys));
}

/* Returns the end of what is then in view. */
static size_t scroll(struct page *page, struct scroller *scroller, size_t count, bool has_selection)
{
    size_t room = room_left(page);
    page->browser->page_rows = room ? room : 1;
    if (has_selection && scroller->selected >= scroller->top + room)
        scroller->top = scroller->selected + 1 - room;
    if (has_selection && scroller->selected < scroller->top)
        scroller->top = scroller->selected;
    if (scroller->top + room > count)
        scroller->top = count > room ? count - room : 0;
    return scroller->top + room < count ? scroller->top + room : count;
}

static void add_scrolled(struct page *page, struct scroller *scroller, const line_list *lines,
                         bool has_selection)
{
    size_t end = scroll(page, scroller, lines->count, has_selection);
    for (size_t i = scroller->top; i < end; i++)
        vector_push(&page->table.arena, &page->lines, lines->items[i]);
}

/* ---- Tables ---- */

static struct layout fitted(struct page *page, struct column_list columns, enum column kept)
{
    struct layout layout = {&page->table, columns, page->width > GUTTER ? page->width - GUTTER : 1};
    layout_fit(&layout, kept);
    return layout;
}

static struct layout preferred(struct page *page)
{
    struct column_list all = browser_columns(page->browser);
    struct column_list shown = {0};
    for (size_t i = 0; i < all.count; i++)
        if (!browser_preferences(page->browser)->hides[all.items[i]])
            shown.items[shown.count++] = all.items[i];
    return fitted(page, shown, browser_sort(page->browser));
}

static const char *sort_title(struct page *page)
{
    return layout_title(page->browser->history, browser_sort(page->browser));
}

static void add_heading(struct page *page, line_list *lines, const struct layout *layout)
{
    add(page, lines, TONE_HEADING, PRINT(page, "%*s%s", GUTTER, "", layout_heading(layout)));
}

static enum tone tone_of(const struct row *row)
{
    if (row->kind == ROW_FILE)
        return TONE_FILE;
    if (row->has_ended)
        return TONE_ENDED;
    return row->is_born ? TONE_BORN : TONE_PLAIN;
}

static void add_row(struct page *page, line_list *lines, const struct layout *layout, const struct row *row,
                    bool is_selected)
{
    bool is_marked = browser_highlights(page->browser, row);
    const char *text =
        PRINT(page, "%c%c%s", is_selected ? '>' : ' ', is_marked ? '*' : ' ', layout_row(layout, row));
    vector_push(&page->table.arena, lines,
                (struct line){text, is_marked ? TONE_HIGHLIGHT : tone_of(row), is_selected});
}

static void add_list(struct page *page)
{
    struct browser *browser = page->browser;
    struct layout layout = preferred(page);
    row_list rows = browser_rows(browser, &page->table);
    if (!table_has_view(browser->history, browser->view))
        add(page, &page->lines, TONE_WARNING, layout_absence(browser->view));
    else
        add(page, &page->lines, TONE_PLAIN,
            PRINT(page, "%s, sorted by %s", layout_view_name(&page->table, browser->view, browser->by_thread),
                  sort_title(page)));
    add_heading(page, &page->lines, &layout);
    size_t end = scroll(page, &browser->list, rows.count, true);
    for (size_t i = browser->list.top; i < end; i++)
        add_row(page, &page->lines, &layout, &rows.items[i], i == browser->list.selected);
}

/* ---- Details ---- */

static void add_figures(struct page *page, line_list *lines, const struct row *row)
{
    const struct layout exact = {.table = &page->table};
    for (enum view view = 0; view < VIEWS; view++) {
        if (!table_has_view(page->browser->history, view))
            continue;
        struct column_list columns = table_columns(page->browser->history, view, false);
        for (const enum column *column = columns.items; *column < COLUMN_THREADS; column++)
            add(page, lines, TONE_PLAIN,
                PRINT(page, "%*s%-*s %s", GUTTER, "", LABEL_WIDTH,
                      layout_title(page->browser->history, *column), layout_cell(&exact, row, *column)));
    }
}

static void add_section(struct page *page, line_list *lines, const char *title, struct layout layout,
                        row_list rows, enum column sort)
{
    table_sort(&rows, sort);
    add(page, lines, TONE_PLAIN, "");
    add(page, lines, TONE_PLAIN, title);
    add_heading(page, lines, &layout);
    vector_each(row, &rows)
        add_row(page, lines, &layout, row, false);
}

static void add_details(struct page *page)
{
    static const struct column_list THREAD_COLUMNS = {
        {COLUMN_SHARE, COLUMN_READ, COLUMN_WRITTEN, COLUMN_TID, COLUMN_NAME}, 5};
    struct table *table = &page->table;
    struct row_key key = page->browser->chosen;
    row_list threads = table_rows_of(table, &table->threads, key.pid);
    const struct row *row =
        key.kind == ROW_THREAD ? NULL : table_rows_of(table, &table->processes, key.pid).items;
    vector_each(thread, &threads)
        row = key.kind == ROW_THREAD && thread->is.number == key.number ? thread : row;
    const char *who = key.kind == ROW_THREAD
                          ? PRINT(page, "Thread %" PRId64 " of process %" PRId64, key.number, key.pid)
                          : PRINT(page, "Process %" PRId64, key.pid);
    if (!row) {
        add(page, &page->lines, TONE_WARNING, PRINT(page, "%s does not exist at this time", who));
        return;
    }
    bool has_system = page->browser->history->has_system_events;
    add(page, &page->lines, TONE_HEADING,
        PRINT(page, "%s%s: %s", who, has_system ? PRINT(page, ", child of %" PRId64, row->is.ppid) : "",
              layout_cell(&(struct layout){.table = table}, row, COLUMN_NAME)));
    line_list lines = {0};
    add_figures(page, &lines, row);
    if (has_system)
        add_section(page, &lines, PRINT(page, "Files, sorted by %s", sort_title(page)), preferred(page),
                    table_rows_of(table, &table->files, key.pid), browser_sort(page->browser));
    struct column_list columns =
        has_system ? THREAD_COLUMNS : table_columns(page->browser->history, VIEW_EVENTS, true);
    add_section(page, &lines, "Threads", fitted(page, columns, columns.items[0]), threads, columns.items[0]);
    add_scrolled(page, &page->browser->details, &lines, false);
}

/* ---- Panels ---- */

static void add_preferences(struct page *page)
{
    struct browser *browser = page->browser;
    struct column_list columns = browser_columns(browser);
    line_list lines = {0};
    add(page, &page->lines, TONE_HEADING,
        PRINT(page, "Preferences: %s",
              browser->shows_details ? "files"
                                     : layout_view_name(&page->table, browser->view, browser->by_thread)));
    for (size_t i = 0; i < columns.count; i++) {
        enum column column = columns.items[i];
        bool is_selected = i == browser->menu.selected;
        const char *text =
            PRINT(page, "%c [%c] %s%s", is_selected ? '>' : ' ',
                  browser_preferences(browser)->hides[column] ? ' ' : 'x',
                  layout_title(browser->history, column), column == browser_sort(browser) ? " (sorts)" : "");
        vector_push(&page->table.arena, &lines, (struct line){text, TONE_PLAIN, is_selected});
    }
    add_scrolled(page, &browser->menu, &lines, true);
}

static void add_help(struct page *page)
{
    line_list lines = {0};
    add(page, &page->lines, TONE_HEADING, "Keys");
    for (size_t i = 0; i < COUNT_OF(HELP); i++)
        add(page, &lines, TONE_PLAIN, HELP[i]);
    add_scrolled(page, &page->browser->menu, &lines, false);
}

void page_compose(struct page *page)
{
    struct browser *browser = page->browser;
    if (browser->history->count) {
        page->table = browser_table(browser);
        add_header(page);
    } else {
        add(page, &page->lines, TONE_BAR,
            browser->ending ? "ended with no events" : "waiting for the first interval");
    }
    if (browser->panel == PANEL_HELP)
        add_help(page);
    else if (browser->panel == PANEL_PREFERENCES)
        add_preferences(page);
    else if (browser->shows_details)
        add_details(page);
    else if (browser->history->count)
        add_list(page);
    if (page->height >= ROOMY_HEIGHT)
        add_footer(page);
    page->lines.count = page->lines.count < page->height ? page->lines.count : page->height;
}
