/* What the user has chosen to look at, and how each key changes that. It knows no terminal. */
#pragma once

#include "tools/top/table.h"

enum command_key {
    PRESS_NOTHING,
    PRESS_CPU,
    PRESS_COUNTERS,
    PRESS_IO,
    PRESS_EVENTS,
    PRESS_ENTER,
    PRESS_SPACE,
    PRESS_THREADS,
    PRESS_PREFERENCES,
    PRESS_SORT,
    PRESS_SORT_LEFT,
    PRESS_SORT_RIGHT,
    PRESS_PAUSE,
    PRESS_EARLIER,
    PRESS_LATER,
    PRESS_OLDEST,
    PRESS_NEWEST,
    PRESS_UP,
    PRESS_DOWN,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HELP,
    PRESS_BACK,
    PRESS_QUIT,
};

/* What lies over the view or the details. */
enum panel {
    PANEL_NONE,
    PANEL_PREFERENCES,
    PANEL_HELP,
};

/* Finds a row again in another interval. */
struct row_key {
    enum row_kind kind;
    int64_t pid, number;
    size_t occurrence; /* files of one descriptor differ only in this */
};

struct preferences {
    bool has_sort; /* if not, or if the table lacks that column, it is sorted by its first */
    enum column sort;
    bool hides[COLUMNS];
};

struct scroller {
    size_t selected, top;
};

/* It needs only its history to begin with. Its owner frees `highlights.items`. */
struct browser {
    struct history *history;
    bool is_live;  /* after a pause, it goes on from the present */
    bool keeps_up; /* unless paused, it shows the newest interval, and does not play them in turn */
    bool is_paused, wants_to_quit;
    const char *ending; /* how the events ended, or NULL */
    const char *cause;  /* of a failure, or NULL */
    size_t interval;
    enum view view;
    bool has_view; /* until one is chosen, it is the one that suits the events */
    bool by_thread, shows_details;
    enum panel panel;
    struct preferences preferences[VIEWS], file_preferences;
    struct scroller list, details, menu;
    bool has_chosen; /* until a row is chosen, the selection stays in its place */
    struct row_key chosen;
    VECTOR(struct row_key) highlights;
    size_t page_rows;
};

/* Moves on by an interval if `is_due`, or to the newest one. Returns whether it moved. */
bool browser_advance(struct browser *browser, bool is_due);
void browser_press(struct browser *browser, enum command_key key);

/* These need a history with an interval in it. */
struct table browser_table(struct browser *browser);
/* The rows of the view, with the selection brought up to date. */
row_list browser_rows(struct browser *browser, struct table *table);
/* The table that preferences apply to: the view, or in the details the files. */
struct column_list browser_columns(const struct browser *browser);
struct preferences *browser_preferences(struct browser *browser);
enum column browser_sort(struct browser *browser);
bool browser_highlights(const struct browser *browser, const struct row *row);
