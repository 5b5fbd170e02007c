/* The sink behind `top`. It works out from kernel events who used the CPUs, the counters and the files,
 * counts the events of programs, and adds that to a history, an interval at a time. */
#pragma once

#include "tools/top/history.h"
#include "trace/event.h"

/* What shows the history: the screen, or plain text. */
struct display {
    /* Comes after each interval, and often in between. False stops the source. */
    bool (*update)(struct display *display);
};

struct timing {
    int64_t period;   /* of an interval; 0 makes all the time one interval */
    int64_t begin;    /* earlier events only say what exists */
    int64_t duration; /* 0 is no limit */
};

/* Plays the source to its end, or until the display or the duration stops it. */
bool model_play(struct event_source *source, struct timing timing, struct history *history,
                struct display *display, struct problem *problem);
