/* What becomes of a recording's events: its channels, its flight recorder and its rotation, and their lines
 * in its file. docs/formats.md describes those. All zeros are the defaults. */
#pragma once

#include "runtime/runtime.h"
#include "trace/ctf/stream.h"
#include "trace/event.h"

#define DEFAULT_CHANNEL "channel0"
#define DEFAULT_SNAPSHOT_NAME "snapshot-1"
#define MOST_BUFFER_BYTES (UINT64_C(1) << 32)
#define MOST_FILE_BYTES (UINT64_C(1) << 50)
#define MOST_MICROSECONDS (UINT64_C(1) << 50)

enum {
    LEAST_ROTATION_BYTES = 4096,
    LEAST_ROTATION_MICROSECONDS = 10000,
};

/* A domain's channels are names for groups of its rules. They share its buffers and its files. */
struct channels {
    text_list names, disabled;
    uint64_t buffer_size; /* for each CPU */
    struct file_limits files;
    bool drops, waits;     /* what a program does when its buffer is full, if either is chosen */
    uint64_t longest_wait; /* in microseconds; 0 is no limit */
};

struct flight_settings {
    bool is_on;
    const char *memory_folder;
    const char *script;    /* the path of one that asks for snapshots */
    uint64_t min_interval; /* in microseconds, between the snapshots that scripts get */
    const char *name;      /* of snapshots */
    uint64_t max_size;
};

struct rotation_schedule {
    uint64_t size, period; /* in bytes and microseconds */
};

struct output_settings {
    struct channels channels[DOMAINS];
    struct flight_settings flight;
    struct rotation_schedule rotation;
};

/* False unless the line, which has no outer blanks, is one of these settings with a value that it can have.
 */
bool output_settings_read(struct arena *arena, const char *line, struct output_settings *settings);
void output_settings_write(struct arena *arena, const struct output_settings *settings, text_list *lines);
/* For a channel or a snapshot, which `what` says. */
bool output_check_name(const char *what, const char *name, struct problem *problem);
