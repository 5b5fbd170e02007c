/* System calls that only tracing has interrupted.
 *
 * A traced thread wakes for each request to stop, and even for a signal that it ignores. Most calls then
 * start again unnoticed, but there are three kinds that do not:
 *
 * - epoll_wait() and others fail with EINTR. They are made to start again, unless a handler runs.
 * - A timeout then starts again too. So the thread is *watched*, which is to say that it stops at system
 * calls until this one is over, and the supervisor ends the call when its time is up.
 * - A write() returns the count so far. The thread asks for the rest in a *sequel*, which arch/threads.h
 *   describes, and which needs no supervisor to return the total.
 *
 * At each later stop the thread is first taken out of its sequel, so a handler sees what it would untraced.
 */
#pragma once

#include "arch/threads.h"

struct thread;

struct timeout {
    bool exists;
    int64_t span;
    int64_t result;    /* of the call, if nothing has been done by then */
    bool is_per_piece; /* it starts again with each piece that is transferred */
};

/* A thread's sleep, as it was seen from outside. All zeros if it was not. */
struct sleep {
    int64_t since;
    uint64_t switches; /* how often the thread had given up its CPU */
};

/* The call in which a thread is being watched. All zeros if there is none. */
struct interruption {
    struct sleep sleep; /* before the first interruption */
    bool is_watched;
    bool is_restarting; /* the thread has yet to enter the call again */
    bool is_ending;     /* it has been asked to stop because the time is up */
    struct timeout timeout;
    int64_t deadline;
    int64_t result;             /* with which the call would have ended at its latest interruption */
    struct registers restarted; /* as the thread was left then */
};

/* Before a running thread is asked to stop, notes how long it has waited. Otherwise a timeout counts from the
 * call's first interruption. */
void interruption_prepare(struct thread *thread);
/* For a stop that was asked for, with 0, and for the delivery of a signal. Returns the signal to deliver. */
int interruption_hide(struct thread *thread, int signal);
/* For a stop of the whole process, which cuts calls short whether it is traced or not. */
void interruption_show(struct thread *thread);
/* Before a thread goes on to look at its signals, where it may take one that has woken another thread. */
void interruption_guard_siblings(const struct thread *thread);
/* For a watched thread's stop at a system call. */
void interruption_watch(struct thread *thread);
/* Interrupts the call if its time is up. Returns when that will be, or INT64_MAX. */
int64_t interruption_expire(struct thread *thread, int64_t now);
/* Before a thread is let go, leaves it to keep its own time. */
void interruption_hand_over(struct thread *thread);
/* The registers of a stopped thread, as its program would know them. Returns whether the stop has ended a
 * wait.
 */
bool interruption_describe(const struct thread *thread, struct registers *registers);
/* The address of the word that says where the thread's sequel will return to, or 0 if it is in none. */
uint64_t interruption_return_slot(const struct thread *thread, const struct registers *registers);
