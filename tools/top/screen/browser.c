#include "tools/top/screen/browser.h"

enum {
    FILES_IN_VIEW = 5 /* of one process; its details have them all */
};

static size_t newest(const struct browser *browser)
{
    return browser->history->count ? browser->history->count - 1 : 0;
}

bool browser_advance(struct browser *browser, bool is_due)
{
    size_t before = browser->interval;
    if (!browser->has_view)
        browser->view = table_has_view(browser->history, VIEW_CPU) ? VIEW_CPU : VIEW_EVENTS;
    if (!browser->is_paused && browser->interval < newest(browser))
        browser->interval = browser->keeps_up ? newest(browser) : browser->interval + is_due;
    if (browser->interval < browser->history->oldest)
        browser->interval = browser->history->oldest;
    return browser->interval != before;
}

struct table browser_table(struct browser *browser)
{
    return table_build(browser->history, browser->interval,
                       browser->shows_details ? browser->chosen.pid : NO_ID);
}

struct column_list browser_columns(const struct browser *browser)
{
    if (browser->shows_details)
        return (struct column_list){
            {COLUMN_TOTAL, COLUMN_READ, COLUMN_WRITTEN, COLUMN_DESCRIPTOR, COLUMN_NAME}, 5};
    return table_columns(browser->history, browser->view, browser->by_thread);
}

struct preferences *browser_preferences(struct browser *browser)
{
    return browser->shows_details ? &browser->file_preferences : &browser->preferences[browser->view];
}

static size_t sort_place(struct browser *browser, const struct column_list *columns)
{
    const struct preferences *preferences = browser_preferences(browser);
    for (size_t i = 0; preferences->has_sort && i < columns->count; i++)
        if (columns->items[i] == preferences->sort)
            return i;
    return 0;
}

enum column browser_sort(struct browser *browser)
{
    struct column_list columns = browser_columns(browser);
    return columns.items[sort_place(browser, &columns)];
}

static bool is_at(struct row_key key, const struct row *row)
{
    return key.kind == row->kind && key.pid == row->is.pid && key.number == row->is.number;
}

static struct row_key key_of(const row_list *rows, size_t place)
{
    const struct row *row = &rows->items[place];
    struct row_key key = {row->kind, row->is.pid, row->is.number, 0};
    for (size_t i = 0; i < place; i++)
        key.occurrence += is_at(key, &rows->items[i]);
    return key;
}

row_list browser_rows(struct browser *browser, struct table *table)
{
    row_list rows =
        table_rows(table, browser->view, browser->by_thread, browser_sort(browser), FILES_IN_VIEW);
    size_t *selected = &browser->list.selected;
    size_t alike = 0;
    for (size_t i = 0; browser->has_chosen && i < rows.count; i++)
        if (is_at(browser->chosen, &rows.items[i]) && alike++ <= browser->chosen.occurrence)
            *selected = i;
    if (*selected >= rows.count)
        *selected = rows.count ? rows.count - 1 : 0;
    return rows;
}

/* A process stands for its threads and its files too. */
static bool covers(struct row_key key, const struct row *row)
{
    return key.kind == ROW_PROCESS ? key.pid == row->is.pid : is_at(key, row);
}

bool browser_highlights(const struct browser *browser, const struct row *row)
{
    vector_each(key, &browser->highlights)
        if (covers(*key, row))
            return true;
    return false;
}

static void toggle_highlight(struct browser *browser, const struct row *row)
{
    size_t kept = 0;
    vector_each(key, &browser->highlights)
        if (!covers(*key, row))
            browser->highlights.items[kept++] = *key;
    if (kept < browser->highlights.count)
        browser->highlights.count = kept;
    else
        vector_push(NULL, &browser->highlights, browser->chosen);
}

/* False if the key is not one that moves. */
static bool move(const struct browser *browser, size_t *place, size_t count, enum command_key key)
{
    size_t step = key == PRESS_UP || key == PRESS_DOWN ? 1 : browser->page_rows;
    if (key == PRESS_UP || key == PRESS_PAGE_UP)
        *place -= step < *place ? step : *place;
    else if (key == PRESS_DOWN || key == PRESS_PAGE_DOWN)
        *place = *place + step < count ? *place + step : count - 1;
    else
        return false;
    return true;
}

static void press_in_list(struct browser *browser, enum command_key key)
{
    struct table table = browser_table(browser);
    row_list rows = browser_rows(browser, &table);
    size_t *selected = &browser->list.selected;
    if (rows.count &&
        (move(browser, selected, rows.count, key) || key == PRESS_ENTER || key == PRESS_SPACE)) {
        browser->chosen = key_of(&rows, *selected);
        browser->has_chosen = true;
        if (key == PRESS_SPACE)
            toggle_highlight(browser, &rows.items[*selected]);
        browser->shows_details = key == PRESS_ENTER;
        browser->details.top = 0;
    }
    arena_free(&table.arena);
}

static void sort_by(struct browser *browser, enum column column)
{
    struct preferences *preferences = browser_preferences(browser);
    preferences->has_sort = true;
    preferences->sort = column;
    preferences->hides[column] = false;
}

static void press_in_preferences(struct browser *browser, enum command_key key)
{
    struct column_list columns = browser_columns(browser);
    size_t *selected = &browser->menu.selected;
    *selected = *selected < columns.count ? *selected : columns.count - 1;
    move(browser, selected, columns.count, key);
    if (key == PRESS_SPACE)
        browser_preferences(browser)->hides[columns.items[*selected]] ^= true;
    else if (key == PRESS_SORT)
        sort_by(browser, columns.items[*selected]);
}

static void shift_sort(struct browser *browser, bool goes_right)
{
    struct column_list columns = browser_columns(browser);
    size_t place = sort_place(browser, &columns);
    while (goes_right ? ++place < columns.count : place-- > 0) {
        if (!browser_preferences(browser)->hides[columns.items[place]]) {
            sort_by(browser, columns.items[place]);
            return;
        }
    }
}

/* False if the key has nothing to do with time. */
static bool travel(struct browser *browser, enum command_key key)
{
    size_t oldest = browser->history->oldest;
    if (key == PRESS_PAUSE) {
        browser->is_paused = !browser->is_paused;
    } else if (key == PRESS_EARLIER || key == PRESS_OLDEST) {
        browser->interval =
            key == PRESS_EARLIER && browser->interval > oldest ? browser->interval - 1 : oldest;
        browser->is_paused = true;
        browser->keeps_up = browser->is_live;
    } else if (key == PRESS_LATER) {
        browser->interval += browser->interval < newest(browser);
    } else if (key == PRESS_NEWEST) {
        browser->keeps_up = true;
        browser->is_paused = false;
    } else {
        return false;
    }
    browser_advance(browser, false);
    return true;
}

static void show_list(struct browser *browser, enum view view, bool by_thread)
{
    /* The selection stays with its process, whose main thread has the same id. */
    if (browser->chosen.kind != ROW_THREAD || !by_thread)
        browser->chosen = (struct row_key){by_thread ? ROW_THREAD : ROW_PROCESS, browser->chosen.pid,
                                           by_thread ? browser->chosen.pid : NO_ID, 0};
    browser->view = view;
    browser->by_thread = by_thread;
    browser->shows_details = false;
    browser->panel = PANEL_NONE;
}

void browser_press(struct browser *browser, enum command_key key)
{
    enum panel panel = key == PRESS_HELP ? PANEL_HELP : PANEL_PREFERENCES;
    if (travel(browser, key))
        return;
    if (key == PRESS_QUIT) {
        browser->wants_to_quit = true;
    } else if (key >= PRESS_CPU && key <= PRESS_EVENTS) {
        browser->has_view = true;
        show_list(browser, (enum view)(key - PRESS_CPU), browser->by_thread);
    } else if (key == PRESS_THREADS) {
        show_list(browser, browser->view, !browser->by_thread);
    } else if (key == PRESS_HELP || key == PRESS_PREFERENCES) {
        browser->panel = browser->panel == panel ? PANEL_NONE : panel;
        browser->menu = (struct scroller){0};
    } else if (key == PRESS_SORT_LEFT || key == PRESS_SORT_RIGHT) {
        shift_sort(browser, key == PRESS_SORT_RIGHT);
    } else if ((key == PRESS_BACK || key == PRESS_ENTER) && (browser->panel || browser->shows_details)) {
        browser->shows_details &= browser->panel != PANEL_NONE;
        browser->panel = PANEL_NONE;
    } else if (browser->panel == PANEL_PREFERENCES) {
        press_in_preferences(browser, key);
    } else if (browser->panel || browser->shows_details) {
        move(browser, browser->panel ? &browser->menu.top : &browser->details.top, SIZE_MAX, key);
    } else if (key == PRESS_BACK) {
        browser->has_chosen = false;
        browser->list.selected = 0;
    } else if (browser->history->count) {
        press_in_list(browser, key);
    }
}
