/* top --batch: prints each interval's tables on standard output, and then forgets them. */
#pragma once

#include "tools/top/model.h"
#include "tools/top/table.h"

struct batch {
    struct display display;
    struct history *history;
    bool shows[VIEWS], by_thread;
    bool stops_by_itself; /* the source does at Ctrl-C, and then brings the events that were waiting */
    size_t printed;       /* intervals */
    int error;            /* errno, if the output could not be written */
};

bool batch_update(struct display *display);
