#include "support/system/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/memory.h"
#include "support/report.h"
#include "support/system/clock.h"

/* `timeout` signals both its child and the whole group, which is one request and not two. */
#define ECHO_TIME (50 * MILLISECOND)
#define USUAL_CLEAN_UP_TIME (700 * MILLISECOND)
#define LONGEST_STOP_SECONDS 3600

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static int64_t clean_up_time; /* set before any signal is watched */
static _Atomic(uint32_t *) stop_word;
static _Atomic(int64_t) first_time;
static _Atomic(int) first_signal;
static const int REQUESTS[] = {SIGUSR1, SIGUSR2};
static _Atomic(unsigned) requests;
static _Atomic(bool) owes_wake_up; /* for a request that came just before a wait */

static void on_signal(int number)
{
    uint32_t *stop = stop_word;
    uint32_t none = 0;
    if (stop)
        __atomic_compare_exchange_n(stop, &none, INTERRUPT_MARK, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    if (!first_time) {
        first_signal = number;
        first_time = clock_now();
    } else if (number == SIGINT && clock_now() - first_time > ECHO_TIME) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
}

static sigset_t watched_signals(void)
{
    sigset_t watched;
    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaddset(&watched, SIGNALS[i]);
    for (size_t i = 0; i < COUNT_OF(REQUESTS); i++)
        sigaddset(&watched, REQUESTS[i]);
    return watched;
}

static void on_request(int number)
{
    requests |= number == SIGUSR1 ? INTERRUPT_REOPEN : INTERRUPT_SWITCH;
    owes_wake_up = true;
}

void interrupt_watch_requests(void)
{
    for (size_t i = 0; i < COUNT_OF(REQUESTS); i++) {
        struct sigaction old;
        sigaction(REQUESTS[i], NULL, &old);
        /* The command of -c has yet to start, and must inherit what it would without tscript. */
        if (old.sa_handler != SIG_IGN)
            sigaction(REQUESTS[i], &(struct sigaction){.sa_handler = on_request, .sa_flags = SA_RESTART},
                      NULL);
    }
}

bool interrupt_has_requests(void)
{
    return requests;
}

unsigned interrupt_take_requests(void)
{
    return atomic_exchange(&requests, 0);
}

/* A container ends with its first process, which therefore cannot leave the clean-up to a child. */
static int64_t choose_clean_up_time(void)
{
    const char *text = getenv("TSCRIPT_STOP_SECONDS");
    if (!text || !*text)
        return USUAL_CLEAN_UP_TIME;
    char *end;
    long seconds = strtol(text, &end, 10);
    if (!*end && seconds > 0 && seconds <= LONGEST_STOP_SECONDS)
        return seconds * SECOND;
    report_warning("TSCRIPT_STOP_SECONDS takes a number from 1 to %d, so '%s' is ignored",
                   LONGEST_STOP_SECONDS, text);
    return USUAL_CLEAN_UP_TIME;
}

void interrupt_watch(uint32_t *stop)
{
    if (!clean_up_time)
        clean_up_time = choose_clean_up_time();
    stop_word = stop;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        struct sigaction old;
        sigaction(SIGNALS[i], NULL, &old);
        /* Respect nohup. */
        if (SIGNALS[i] != SIGHUP || old.sa_handler != SIG_IGN)
            sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = on_signal, .sa_mask = watched_signals()},
                      NULL);
    }
}

void interrupt_forget(void)
{
    stop_word = NULL;
}

bool interrupt_has_come(void)
{
    return first_time;
}

bool interrupt_was_sigint(void)
{
    return first_signal == SIGINT;
}

bool interrupt_wait(int descriptor, int64_t nanoseconds)
{
    sigset_t watched = watched_signals();
    sigset_t old;
    sigprocmask(SIG_BLOCK, &watched, &old);
    bool is_woken = atomic_exchange(&owes_wake_up, false) || first_time;
    struct timespec span = clock_span(nanoseconds > 0 && !is_woken ? nanoseconds : 0);
    bool ready = ppoll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, &span, &old) > 0;
    sigprocmask(SIG_SETMASK, &old, NULL);
    return ready;
}

int64_t interrupt_time_left(void)
{
    int64_t left = first_time ? first_time + clean_up_time - clock_now() : INT64_MAX;
    return left > 0 ? left : 0;
}

bool interrupt_wait_briefly(int descriptor)
{
    while (!first_time)
        if (interrupt_wait(descriptor, SECOND))
            return true;
    struct pollfd source = {.fd = descriptor, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&source, 1, (int)(interrupt_time_left() / MILLISECOND))) > 0;
}
