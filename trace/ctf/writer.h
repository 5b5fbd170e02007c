/* A sink that writes CTF 1.8 as LTTng does: a trace for each domain, with a file for each CPU. Within a
 * domain, all types of event must have the same contexts. */
#pragma once

#include "trace/ctf/stream.h"
#include "trace/event.h"

struct ctf_totals {
    uint64_t written, lost;
};

/* A zeroed one gives each CPU one file, from the source's start. */
struct ctf_layout {
    struct file_limits files;
    int64_t start; /* for a trace that continues another: where that one ended */
};

/* `folders` has a path for each domain. They are made when needed, and must not hold a trace yet. */
struct sink *ctf_writer_open(const struct event_source *source, const char *const folders[DOMAINS],
                             struct ctf_layout layout);
/* Of the events so far. */
uint64_t ctf_writer_bytes(const struct sink *sink);
/* False if something could not be written. The trace then still opens, and counts those events as lost. */
bool ctf_writer_close(struct sink *sink, struct ctf_totals *totals, struct problem *problem);
