/* SIGINT, SIGTERM and SIGHUP end a run in good order. A second SIGINT ends tscript at once. SIGUSR1 and
 * SIGUSR2 are requests about a script's output. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    INTERRUPT_MARK = 1 /* what a signal puts in the word of interrupt_watch(), if that is 0 */
};

enum interrupt_request {
    INTERRUPT_REOPEN = 1 << 0, /* SIGUSR1 */
    INTERRUPT_SWITCH = 1 << 1, /* SIGUSR2 */
};

/* From now on, those two are noted, and end a wait in interrupt_wait(). */
void interrupt_watch_requests(void);
bool interrupt_has_requests(void);
/* The set of those that have come since the last call. */
unsigned interrupt_take_requests(void);

/* From now on, a signal that ends the run also sets `*stop`, so that probes stop even while output is
 * blocked. */
void interrupt_watch(uint32_t *stop);
void interrupt_forget(void);
bool interrupt_has_come(void);
bool interrupt_was_sigint(void);
/* Waits for the descriptor, which may be negative, or a signal, or until the time is up. */
bool interrupt_wait(int descriptor, int64_t nanoseconds);
/* How much longer clean-up may be waited for, if tscript is to end within a second of a signal, or within
 * $TSCRIPT_STOP_SECONDS. INT64_MAX until one comes. */
int64_t interrupt_time_left(void);
/* Waits for the descriptor until that time is up. */
bool interrupt_wait_briefly(int descriptor);
