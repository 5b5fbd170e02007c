/* The recorder's work on its output: rotations and scripts' snapshots when they are due, and what commands
 * ask for. Private to the recorder. */
#pragma once

#include "tools/record/output/chunks.h"
#include "tools/record/output/requests.h"

struct recorder;

struct upkeep {
    int64_t period, next_rotation;
    int64_t next_snapshot; /* none is written for a script before then */
    int rings[DOMAINS];    /* the flight recorder's, which it holds open; or -1 */
    int requests;          /* the file of those, or -1 */
    struct snapshot_request request;
    pid_t snapshot_writer; /* or 0 */
    bool has_failed;       /* and said so */
};

bool upkeep_begin(struct recorder *recorder);
/* After a change, which may have added a domain. */
void upkeep_hold_memory(struct recorder *recorder);
/* Does what is due. Returns the milliseconds until its next turn, or -1 if a signal will come first. */
int upkeep_turn(struct recorder *recorder);
/* Once the children have ended. */
void upkeep_end(struct recorder *recorder);

/* Returns once all events so far are in the flight recorder's memory. */
void upkeep_flush(struct recorder *recorder);
/* Archives all events so far. It says what fails. */
bool upkeep_rotate(struct recorder *recorder, char name[CHUNK_NAME_BYTES]);
