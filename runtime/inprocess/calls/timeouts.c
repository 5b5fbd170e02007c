/* The calls that forget how long they have waited. poll(), select(), futex() and the sleeps are not among
 * them, as the kernel restarts those with the time that is left. */
#include <errno.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "runtime/inprocess/calls/calls.h"
#include "support/system/clock.h"

enum {
    URING_FLAGS = 3,
    /* IORING_ENTER_ABS_TIMER, which needs no help, and IORING_ENTER_EXT_ARG_REG, which is out of sight */
    URING_OTHER_TIMERS = 1 << 5 | 1 << 6,
    LONGEST_SECONDS = INT32_MAX,
};

enum timeout_form {
    IN_MILLISECONDS,
    IN_TIMESPEC,
    IN_URING_ARGUMENT,
    OF_RECEIVING, /* the argument is a socket */
    OF_SENDING,
};

static const struct timed_call {
    int64_t number;
    enum timeout_form form;
    unsigned argument;
    int error; /* with which it ends when the time is up, or 0 */
    bool is_per_piece;
} TIMED_CALLS[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, IN_MILLISECONDS, 3, 0, false},
#endif
    {SYS_epoll_pwait, IN_MILLISECONDS, 3, 0, false},
    {SYS_epoll_pwait2, IN_TIMESPEC, 3, 0, false},
    {SYS_rt_sigtimedwait, IN_TIMESPEC, 2, EAGAIN, false},
    {SYS_semtimedop, IN_TIMESPEC, 3, EAGAIN, false},
    {SYS_io_getevents, IN_TIMESPEC, 4, 0, false},
    {SYS_io_pgetevents, IN_TIMESPEC, 4, 0, false},
    {SYS_io_uring_enter, IN_URING_ARGUMENT, 4, ETIME, false},
    {SYS_read, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_readv, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_preadv2, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_recvfrom, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_recvmsg, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_recvmmsg, OF_RECEIVING, 0, EAGAIN, true},
    {SYS_accept, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_accept4, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_splice, OF_RECEIVING, 0, EAGAIN, false},
    {SYS_splice, OF_SENDING, 2, EAGAIN, true},
    {SYS_write, OF_SENDING, 0, EAGAIN, false},
    {SYS_writev, OF_SENDING, 0, EAGAIN, false},
    {SYS_pwritev2, OF_SENDING, 0, EAGAIN, false},
    {SYS_sendto, OF_SENDING, 0, EAGAIN, false},
    {SYS_sendmsg, OF_SENDING, 0, EAGAIN, false},
    {SYS_sendmmsg, OF_SENDING, 0, EAGAIN, true},
    {SYS_sendfile, OF_SENDING, 0, EAGAIN, true},
    {SYS_connect, OF_SENDING, 0, EINPROGRESS, false},
};

static struct timeout timeout_of(const struct timed_call *kind, int64_t seconds, int64_t nanoseconds)
{
    if (seconds < 0 || seconds > LONGEST_SECONDS || nanoseconds < 0 || nanoseconds >= SECOND)
        return (struct timeout){0};
    return (struct timeout){true, seconds * SECOND + nanoseconds, -kind->error, kind->is_per_piece};
}

static struct timeout read_timespec(const struct call *call, const struct timed_call *kind, uint64_t address)
{
    struct timespec span;
    return address && call_read(call, address, &span, sizeof span)
               ? timeout_of(kind, span.tv_sec, span.tv_nsec)
               : (struct timeout){0};
}

static bool read_uring_argument(const struct call *call, const struct timed_call *kind,
                                struct io_uring_getevents_arg *argument)
{
    return (call->arguments[URING_FLAGS] & (IORING_ENTER_EXT_ARG | URING_OTHER_TIMERS)) ==
               IORING_ENTER_EXT_ARG &&
           call_read(call, call->arguments[kind->argument], argument, sizeof *argument);
}

static struct timeout socket_timeout(const struct call *call, const struct timed_call *kind)
{
    struct timeval span;
    bool sends = kind->form == OF_SENDING;
    if (!open_file_option(call, kind->argument, sends ? SO_SNDTIMEO : SO_RCVTIMEO, &span, sizeof span) ||
        (!span.tv_sec && !span.tv_usec))
        return (struct timeout){0};
    struct timeout timeout = timeout_of(kind, span.tv_sec, span.tv_usec * MICROSECOND);
    int domain;
    if (sends && open_file_option(call, kind->argument, SO_DOMAIN, &domain, sizeof domain) &&
        domain == AF_UNIX) {
        timeout.result = -EAGAIN;
        timeout.is_per_piece = true;
    }
    return timeout;
}

/* The kernel restarts a read from a terminal, with all of its time. */
static struct timeout terminal_timeout(const struct call *call)
{
    if (call->number != SYS_read && call->number != SYS_readv)
        return (struct timeout){0};
    struct terminal_wait wait = open_file_terminal_wait(call, 0);
    return (struct timeout){.exists = !wait.bytes && wait.tenths, .span = wait.tenths * (SECOND / 10)};
}

static struct timeout timeout_as(const struct call *call, const struct timed_call *kind)
{
    uint64_t value = call->arguments[kind->argument];
    struct io_uring_getevents_arg argument;
    switch (kind->form) {
    case IN_MILLISECONDS:
        return timeout_of(kind, (int)value / 1000, (int)value % 1000 * MILLISECOND);
    case IN_TIMESPEC:
        return read_timespec(call, kind, value);
    case IN_URING_ARGUMENT:
        return read_timespec(call, kind, read_uring_argument(call, kind, &argument) ? argument.ts : 0);
    default:
        if (S_ISCHR(open_file_status(call, kind->argument).st_mode))
            return terminal_timeout(call);
        /* With a timeout, a socket's call would have failed with EINTR. */
        return call->result == -RESTART_IF_ALLOWED ? (struct timeout){0} : socket_timeout(call, kind);
    }
}

struct timeout call_timeout(const struct call *call)
{
    struct timeout timeout = {0};
    for (size_t i = 0; i < COUNT_OF(TIMED_CALLS) && !timeout.exists; i++)
        if (TIMED_CALLS[i].number == call->number)
            timeout = timeout_as(call, &TIMED_CALLS[i]);
    return timeout;
}

static const struct timed_call *kind_of(int64_t number)
{
    for (size_t i = 0; i < COUNT_OF(TIMED_CALLS); i++)
        if (TIMED_CALLS[i].number == number)
            return &TIMED_CALLS[i];
    return NULL;
}

bool call_may_time_out(int64_t number)
{
    return kind_of(number);
}

/* A file's timeout cannot be shortened, so the thread first polls it. That is a call which its filter may not
 * allow, and it takes the place of one of the sequel's two. */
static bool poll_first(const struct call *call, const struct timed_call *kind, const struct timeout *left,
                       struct sequel *sequel)
{
    struct polled {
        struct timespec span;
        struct pollfd file;
    } data = {clock_span(left->span),
              {(int)call->arguments[kind->argument], kind->form == OF_SENDING ? POLLOUT : POLLIN, 0}};
    uint64_t address = call->data_address + SEQUEL_DATA_BYTES - sizeof data;
    const uint64_t poll_call[1 + CALL_ARGUMENTS] = {SYS_ppoll, address + offsetof(struct polled, file), 1,
                                                    address};
    struct arena arena = {0};
    filter_list filters;
    bool may_poll =
        seccomp_read(&arena, call->thread->tid, &filters) && seccomp_tolerates(&filters, poll_call, 0);
    arena_free(&arena);
    if (!may_poll || sequel->expected || call->number == SYS_splice)
        return false;
    memcpy(sequel->second, sequel->first, sizeof sequel->second);
    memcpy(sequel->first, poll_call + 1, sizeof sequel->first);
    memcpy(sequel->data + SEQUEL_DATA_BYTES - sizeof data, &data, sizeof data);
    sequel->polls = true;
    sequel->expected = left->result;
    return true;
}

bool call_shorten(const struct call *call, const struct timeout *left, struct sequel *sequel)
{
    const struct timed_call *kind = kind_of(call->number);
    int64_t nanoseconds = left->span;
    if (!kind)
        return false;
    if (kind->form == OF_RECEIVING || kind->form == OF_SENDING)
        return poll_first(call, kind, left, sequel);
    struct shortened {
        struct timespec span;
        struct io_uring_getevents_arg uring;
    } data = {.span = clock_span(nanoseconds)};
    uint64_t *argument = &sequel->first[kind->argument];
    if (kind->form == IN_MILLISECONDS) {
        *argument = (uint64_t)((nanoseconds + MILLISECOND - 1) / MILLISECOND);
    } else if (kind->form == IN_TIMESPEC) {
        *argument = call->data_address;
    } else if (read_uring_argument(call, kind, &data.uring)) {
        data.uring.ts = call->data_address;
        *argument = call->data_address + offsetof(struct shortened, uring);
    }
    memcpy(sequel->data, &data, sizeof data);
    return true;
}
