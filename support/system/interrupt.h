/* SIGINT, SIGTERM and SIGHUP end a run in good order. A second SIGINT ends tscript at once. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    INTERRUPT_MARK = 1 /* what a signal puts in the word of interrupt_watch(), if that is 0 */
};

/* From now on, such a signal also sets `*stop`, so that probes stop even while output is blocked. */
void interrupt_watch(uint32_t *stop);
void interrupt_forget(void);
bool interrupt_has_come(void);
bool interrupt_was_sigint(void);
/* Waits for the descriptor, which may be negative, or a signal, or until the time is up. */
bool interrupt_wait(int descriptor, int64_t nanoseconds);
/* How much longer clean-up may be waited for, if tscript is to end within a second of a signal. INT64_MAX
 * until one comes. */
int64_t interrupt_time_left(void);
/* Waits for the descriptor until that time is up. */
bool interrupt_wait_briefly(int descriptor);
