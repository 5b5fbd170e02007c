/* top on a terminal, through ncurses: it reads keys, keeps the pace and paints pages. */
#pragma once

#include "tools/top/model.h"
#include "tools/top/table.h"

struct screen_options {
    struct history *history;
    size_t history_bytes;
    int64_t pace; /* for how long a recorded interval is shown */
    enum view view;
    bool has_view; /* otherwise it is the one that suits the events */
    bool by_thread;
    bool is_live; /* otherwise the source is made to wait, where its intervals would push out unseen ones */
};

/* Checks the terminal, and takes it over at the first update. Until screen_close(), whatever else is written
 * to the terminal's standard streams is set aside. NULL on failure. */
struct display *screen_open(struct screen_options options, struct problem *problem);
/* For a source that has ended: says so, with the cause if it has failed, and goes on until the user quits. */
void screen_linger(const char *cause);
/* Gives the terminal back, and prints what was set aside. This also happens at exit. */
void screen_close(void);
