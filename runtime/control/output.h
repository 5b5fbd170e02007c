/* Records become text here. Text is gathered in memory, and written only when the caller says so, because a
 * handler may hold locks. */
#pragma once

#include <sys/types.h>

#include "abi/bundle.h"
#include "runtime/runtime.h"
#include "support/system/rotation.h"

struct output {
    const struct bundle *bundle;
    const struct run_options *options;
    struct string *text;
    uint64_t capacity;
    struct buffer json;
    VECTOR(pid_t) commands; /* of system(), while they run */
    struct buffer messages; /* records for standard error */
    struct rotation file;
    text_list warnings;   /* those already shown */
    bool has_shown_error; /* of the added file */
    int error;            /* errno of the first write that failed */
};

void output_open(struct output *output, const struct bundle *bundle, const struct run_options *options);
/* `words` is a private copy of a record, whose content may be anything. Returns whether enough has gathered
 * to be flushed. */
bool output_record(struct output *output, const uint64_t *words, uint64_t count);
/* Writes text that a host has formatted. */
void output_pass_on(struct output *output, const char *bytes, size_t size);
/* Whether a flush has nothing to do. */
bool output_is_empty(const struct output *output);
void output_flush(struct output *output);
/* Writes the rest, and waits for the commands. */
void output_finish(struct output *output);
void output_close(struct output *output);
/* Reports it on standard error. The numbers may come from the region, and are checked. */
void output_script_error(const struct bundle *bundle, uint64_t probe, uint64_t location, const char *message);
