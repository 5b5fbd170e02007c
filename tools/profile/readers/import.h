/* Reads the profiles of other tools: folded stacks, the text of perf script, DTrace's aggregations, and the
 * call graphs of pmcstat. */
#pragma once

#include "tools/profile/profile.h"

struct import {
    struct profile *profile;
    const char *name;  /* of the file, for messages */
    const char *event; /* the one wanted from a file that has several, or NULL */
    uint64_t depth;    /* at which DTrace has cut its stacks, or 0 if that is unknown */
    struct problem *problem;

    /* The rest is for the readers. */
    text_list lines; /* without the spaces at their ends */
    size_t stray_count, first_stray;
};

/* Tells the format by the content. What is odd but harmless gets a warning. */
bool import_profile(struct import *import, const char *bytes, size_t size);
/* The same, for what is known to be DTrace's. It may be empty. */
bool import_dtrace_output(struct import *import, const char *bytes, size_t size);
/* And for what is known to be pmcstat's. */
bool import_pmcstat_output(struct import *import, const char *bytes, size_t size);
/* Counts the samples that a message of DTrace's says were lost. Returns its text, or NULL if it is none. */
const char *dtrace_read_message(struct profile *profile, const char *line);

/* ---- Between the files that read ---- */

#define DIGITS "0123456789"
#define TOO_MANY_SAMPLES "the counts add up to more than 2^53"

bool folded_is_line(const char *line);
bool folded_read(struct import *import);
bool dtrace_is_line(const char *line);
bool dtrace_read(struct import *import);
bool perf_script_is_line(const char *line);
/* A frame of a call chain, whatever fields were chosen. */
bool perf_script_is_frame(const char *line);
bool perf_script_read(struct import *import);
bool pmcstat_is_line(const char *line);
bool pmcstat_read(struct import *import);

/* `line` counts from 0 in all of these. The first is always false. */
bool import_fail(struct import *import, size_t line, const char *format, ...) PRINTF_LIKE(3);
/* Notes a line that is no part of the profile, such as a prompt. */
void import_skip(struct import *import, size_t line);
bool import_add(struct import *import, size_t line, const call_path *frames, uint64_t samples);
/* Samples of different events cannot be added up. This picks the one to read of a file's, or NULL if it names
 * none. */
bool import_choose_event(struct import *import, const text_list *events, const char **chosen);

const char *after_blanks(const char *text);
/* Where its last word starts. */
const char *last_word(const char *text);
/* Whether it is nothing but digits. One that is too large reads as UINT64_MAX. */
bool read_count(const char *text, uint64_t *count);
