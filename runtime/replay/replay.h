/* Runs a bundle's handlers on events that somebody else reads, with a clock that follows them. */
#pragma once

#include "abi/recorded.h"
#include "runtime/runtime.h"

struct replay {
    struct feed feed; /* for the run's options */

    /* Set by the owner: */
    int64_t start, clock_offset, target;
    struct recorded_value *row;
    size_t row_length;
    /* Calls the two functions below for each event. */
    bool (*play)(struct replay *replay, const struct bundle *bundle, struct problem *problem);
    void (*describe_task)(struct replay *replay, int64_t tid, struct recorded_task *task);

    struct session *session;
    handler_function **handlers; /* by probe */
    int64_t end;
};

void replay_init(struct replay *replay);
/* Runs the timers that are due by then. False if the run is over. */
bool replay_advance(struct replay *replay, int64_t time);
/* Writes what the handlers have printed so far. */
void replay_flush(struct replay *replay);
/* Adds a process to those that target_set_pid() knows. */
void replay_note_target(const struct replay *replay, int64_t pid);
/* Runs a probe's handler on the row. `operands` may be NULL. */
void replay_fire(struct replay *replay, size_t probe, const uint64_t *operands);
