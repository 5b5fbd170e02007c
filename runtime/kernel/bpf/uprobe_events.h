/* Uprobes as trace events, which are defined through tracefs. It is mounted where no other process sees it.
 *
 * Unlike all else that tscript makes in the kernel, a definition outlasts its process. It probes nothing
 * while no perf event uses it. */
#pragma once

#include "runtime/kernel/attach/uprobe_sites.h"

struct uprobe_events {
    int root, definitions;
    char group[64];
};

/* Also removes what runs that were killed have left. False without the privilege, or the kernel's support. */
bool uprobe_events_open(struct uprobe_events *events);
/* Adds a place in the open file to the event of this number, which need not exist. On failure it sets errno.
 */
bool uprobe_events_define(const struct uprobe_events *events, unsigned number, int file,
                          const struct hook *hook);
/* The `config` of a perf event for it, or 0. */
uint64_t uprobe_events_id(const struct uprobe_events *events, unsigned number);
void uprobe_events_remove(const struct uprobe_events *events, unsigned number);
