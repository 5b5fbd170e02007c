/* Threads for work in the background. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

enum thread_priority {
    PRIORITY_HIGH,
    PRIORITY_AT_ONCE, /* it runs as soon as it wakes, so it must do little */
};

/* For the calling thread. Without the privilege, nothing changes. */
void thread_ask_priority(enum thread_priority priority);
/* Asks for short turns on a CPU, which lets the calling thread take one as soon as it wakes. Anyone may, from
 * Linux 6.12. */
void thread_ask_short_turns(void);
/* The new thread blocks every signal, so that they still interrupt the main one. */
bool thread_start(pthread_t *thread, void *(*work)(void *argument), void *argument);
