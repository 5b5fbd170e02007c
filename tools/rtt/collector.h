/* Saves the RTT channels that OpenOCD serves on local ports, until a signal says to stop. */
#pragma once

#include "support/problem.h"

enum {
    RTT_FIRST_PORT = 18023
};

struct collection {
    const char *config, *folder;
    int first_port; /* core K's meta channel is 2K above it, and its events one more */
    bool only_joins;
};

bool rtt_collect(const struct collection *collection, struct problem *problem);
