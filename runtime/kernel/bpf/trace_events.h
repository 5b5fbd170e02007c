/* Uprobes or kprobes as trace events, which are defined through tracefs. It is mounted where no other process
 * sees it.
 *
 * Unlike all else that tscript makes in the kernel, a definition outlasts its process. It probes nothing
 * while no perf event uses it. */
#pragma once

#include "runtime/kernel/attach/uprobe_sites.h"

struct trace_events {
    int root, definitions;
    char group[64];
};

/* `kind` is "uprobe" or "kprobe". This also removes what runs that were killed have left. False without the
 * privilege, or the kernel's support. */
bool trace_events_open(struct trace_events *events, const char *kind);
/* Adds a place in the open file to the event of this number, which need not exist. On failure it sets errno.
 */
bool trace_events_define(const struct trace_events *events, unsigned number, int file,
                         const struct hook *hook);
bool trace_events_define_kprobe(const struct trace_events *events, unsigned number, const char *symbol,
                                uint64_t offset, bool is_return);
/* Of all our kprobes together: the hits that they have had, and those that they have missed. */
void trace_events_count_kprobes(const struct trace_events *events, uint64_t *hits, uint64_t *misses);
/* The `config` of a perf event for it, or 0. */
uint64_t trace_events_id(const struct trace_events *events, unsigned number);
/* Fails with EBUSY while a perf event still uses it. */
bool trace_events_remove(const struct trace_events *events, unsigned number);
