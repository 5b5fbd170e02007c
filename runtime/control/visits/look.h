/* One look at a thread from outside: its registers, and its memory. Private to visits.c.
 *
 * A thread that waits is not touched, since /proc has its pc and its stack pointer. One that runs is paused,
 * and so is one whose stack needs more registers than those. */
#pragma once

#include "runtime/control/target.h"

enum {
    LOOK_BLOCK_BYTES = 2048,
    LOOK_BLOCKS = 512,
};

struct look {
    struct visited_thread visit;
    struct target *target;
    pid_t tid;
    int64_t call;      /* that the thread waits in, or -1 */
    uint64_t switches; /* how often it had left its CPU */
    bool has_paused, is_waiting, is_in_call;
    int refusal; /* the errno with which a pause was refused, or 0 */

    uint64_t addresses[LOOK_BLOCKS]; /* of the blocks, or 0 */
    char blocks[LOOK_BLOCKS][LOOK_BLOCK_BYTES];
};

void look_start(struct look *look, pid_t tid);
/* These answer the questions of the same names. `state` is the thread's letter in /proc. */
void look_first(struct look *look, char state);
bool look_if_moved(struct look *look);
bool look_closer(struct look *look, char state);
bool look_read(struct look *look, void *into, uint64_t address, uint64_t size);
/* Lets the thread go on. */
void look_end(struct look *look);

uint64_t look_count_switches(pid_t tid);
