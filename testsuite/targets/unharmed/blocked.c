/* blocked transfers|timeouts MILLISECONDS [confined]: starts a child for each system call of that kind, which
 * blocks in it. The children's pids and calls are printed on one line. At each line of input, the parent lets
 * every transfer make a little progress, and at the end of the input it lets them finish.
 *
 * Each child passes the marker before and after its call, and prints how that ended. SIGUSR1 has a handler.
 * With `confined`, any system call that a child does not make itself kills it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "../optimiser.h"

enum {
    LARGE = 1 << 19,
    SMALL = 200,
    MESSAGES = 20,
    MOST_CASES = 40,
};

enum peer {
    NO_PEER,
    DRAINS, /* reads `bytes` of the pattern */
    FEEDS,  /* writes them, `step` at a time */
};

static struct blocked_case {
    const char *name;
    long number, arguments[6];
    long whole; /* the result of a transfer that is complete */
    enum peer peer;
    int end;
    size_t bytes, step, moved;
    pid_t child;
} cases[MOST_CASES];
static size_t case_count;

static unsigned char pattern[LARGE], received[SMALL];
/* What the kernel only reads */
static struct {
    struct iovec large[5], small[4], tiny[MESSAGES], pieces[MESSAGES];
    struct msghdr sent, awaited;
    struct timespec span;
    struct sembuf take;
    sigset_t set;
    struct io_uring_getevents_arg uring;
} given;
static long milliseconds;
static volatile long handled_at;

static int require(long result)
{
    if (result < 0) {
        perror("blocked");
        exit(2);
    }
    return (int)result;
}

#define ADD(name, call, ...) add(name, SYS_##call, (const long[6]){__VA_ARGS__})
#define AT(object) ((long)&(object))

static struct blocked_case *add(const char *name, long number, const long *arguments)
{
    struct blocked_case *added = &cases[case_count++];
    *added = (struct blocked_case){.name = name, .number = number};
    memcpy(added->arguments, arguments, sizeof added->arguments);
    return added;
}

/* ---- Connections. Each function returns the child's end, and leaves the other in `far`. ---- */

static int far;

static int pipe_to_write(void)
{
    int ends[2];
    require(pipe(ends));
    far = ends[0];
    return ends[1];
}

static int with_option(int socket, int name, int value)
{
    require(setsockopt(socket, SOL_SOCKET, name, &value, sizeof value));
    return socket;
}

static int local(int type)
{
    int ends[2];
    require(socketpair(AF_UNIX, type, 0, ends));
    far = ends[0];
    return with_option(ends[1], SO_SNDBUF, 16384);
}

static int listener(struct sockaddr *address, socklen_t *size, socklen_t bound_size)
{
    int made = require(socket(address->sa_family, SOCK_STREAM, 0));
    require(bind(with_option(made, SO_RCVBUF, 16384), address, bound_size));
    require(listen(made, 0));
    require(getsockname(made, address, size));
    return made;
}

static struct sockaddr_in loopback;

static int tcp_listener(void)
{
    loopback = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return listener((struct sockaddr *)&loopback, &(socklen_t){sizeof loopback}, sizeof loopback);
}

static int tcp(void)
{
    int server = tcp_listener();
    int near = with_option(require(socket(AF_INET, SOCK_STREAM, 0)), SO_SNDBUF, 16384);
    require(connect(near, (struct sockaddr *)&loopback, sizeof loopback));
    far = require(accept(server, NULL, NULL));
    return near;
}

static int terminal(int least, int tenths)
{
    int near;
    struct termios raw = {0};
    cfmakeraw(&raw);
    raw.c_cflag |= CREAD | B38400;
    raw.c_cc[VMIN] = least;
    raw.c_cc[VTIME] = tenths;
    require(openpty(&far, &near, NULL, &raw, NULL));
    return near;
}

/* ---- Transfers ---- */

static void with_peer(struct blocked_case *added, enum peer peer, size_t bytes, size_t step, long whole)
{
    added->peer = peer;
    added->end = far;
    added->bytes = bytes;
    added->step = step;
    added->whole = whole;
}

static void drained(struct blocked_case *added)
{
    with_peer(added, DRAINS, LARGE, 40000, LARGE);
}

static void fed(struct blocked_case *added, size_t bytes)
{
    with_peer(added, FEEDS, bytes, SMALL / MESSAGES, (long)bytes);
}

static void cut_up(struct iovec *pieces, size_t count, unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct iovec){bytes + size * i / count, size * (i + 1) / count - size * i / count};
}

static int timed(int socket, int name, long span)
{
    struct timeval time = {span / 1000, span % 1000 * 1000};
    require(setsockopt(socket, SOL_SOCKET, name, &time, sizeof time));
    return socket;
}

static void add_transfers(void)
{
    static struct mmsghdr outgoing[MESSAGES];
    static struct mmsghdr incoming[MESSAGES];
    cut_up(given.large, 5, pattern, LARGE);
    cut_up(given.small, 4, received, SMALL);
    cut_up(given.tiny, MESSAGES, received, SMALL);
    cut_up(given.pieces, MESSAGES, pattern, MESSAGES * 20000);
    given.sent = (struct msghdr){.msg_iov = given.large, .msg_iovlen = 5};
    given.awaited = (struct msghdr){.msg_iov = given.small, .msg_iovlen = 4};
    for (int i = 0; i < MESSAGES; i++) {
        outgoing[i].msg_hdr = (struct msghdr){.msg_iov = &given.pieces[i], .msg_iovlen = 1};
        incoming[i].msg_hdr = (struct msghdr){.msg_iov = &given.tiny[i], .msg_iovlen = 1};
    }
    int file = require(memfd_create("pattern", 0));
    int full[2];
    require(pipe(full));
    require(fcntl(full[1], F_SETPIPE_SZ, LARGE));
    require(write(file, pattern, LARGE));
    require(write(full[1], pattern, LARGE));
    static off_t offset;

    drained(ADD("write-pipe", write, pipe_to_write(), AT(pattern), LARGE));
    drained(ADD("write-unix", write, local(SOCK_STREAM), AT(pattern), LARGE));
    drained(ADD("write-tcp-timed", write, timed(tcp(), SO_SNDTIMEO, 600000), AT(pattern), LARGE));
    drained(ADD("write-tty", write, terminal(1, 0), AT(pattern), LARGE));
    drained(ADD("writev-pipe", writev, pipe_to_write(), AT(given.large), 5));
    drained(ADD("pwritev2-tcp", pwritev2, tcp(), AT(given.large), 5, -1));
    drained(ADD("send-tcp", sendto, tcp(), AT(pattern), LARGE));
    drained(ADD("sendmsg-unix", sendmsg, local(SOCK_STREAM), AT(given.sent)));
    drained(ADD("sendfile-tcp", sendfile, tcp(), file, AT(offset), 2 * LARGE));
    drained(ADD("splice-unix", splice, full[0], 0, local(SOCK_STREAM), 0, 2 * LARGE));
    with_peer(ADD("sendmmsg", sendmmsg, local(SOCK_DGRAM), AT(outgoing), MESSAGES), DRAINS, MESSAGES * 20000,
              20000, MESSAGES);
    fed(ADD("recv-all-tcp", recvfrom, tcp(), AT(received), SMALL, MSG_WAITALL), SMALL);
    fed(ADD("recv-peek-tcp", recvfrom, tcp(), AT(received), SMALL, MSG_WAITALL | MSG_PEEK), SMALL);
    fed(ADD("recvmsg-all-unix", recvmsg, local(SOCK_STREAM), AT(given.awaited), MSG_WAITALL), SMALL);
    fed(ADD("read-low-water", read, with_option(local(SOCK_STREAM), SO_RCVLOWAT, 150), AT(received), SMALL),
        150);
    fed(ADD("read-tty-least", read, terminal(60, 0), AT(received), SMALL), 60);
    with_peer(ADD("recvmmsg", recvmmsg, local(SOCK_DGRAM), AT(incoming), MESSAGES), FEEDS, SMALL,
              SMALL / MESSAGES, MESSAGES);
}

static void move_step(struct blocked_case *one)
{
    static unsigned char bytes[LARGE];
    size_t size = one->bytes - one->moved < one->step ? one->bytes - one->moved : one->step;
    long count =
        one->peer == DRAINS ? read(one->end, bytes, size) : write(one->end, pattern + one->moved, size);
    if (one->peer == DRAINS && count > 0 && memcmp(bytes, pattern + one->moved, count) != 0)
        printf("%s garbled\n", one->name);
    one->moved += require(count);
}

/* ---- Timeouts ---- */

static int filled(int socket)
{
    for (int quiet = 0; quiet < 3; usleep(20000))
        for (quiet++; send(socket, pattern, 1000, MSG_DONTWAIT) > 0;)
            quiet = 0;
    return timed(socket, SO_SNDTIMEO, milliseconds);
}

/* The listener's queue is full once this returns. */
static int refused_for_now(struct sockaddr *address, socklen_t size)
{
    require(connect(require(socket(address->sa_family, SOCK_STREAM, 0)), address, size));
    return timed(require(socket(address->sa_family, SOCK_STREAM, 0)), SO_SNDTIMEO, milliseconds);
}

static int semaphores = -1;

static void add_timeouts(void)
{
    static struct epoll_event event;
    static struct io_event completion;
    static struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t size = sizeof name;
    given.span = (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000};
    given.take = (struct sembuf){.sem_op = -1};
    given.uring.ts = AT(given.span);
    sigaddset(&given.set, SIGUSR2);
    int epoll = require(epoll_create1(0));
    semaphores = require(semget(IPC_PRIVATE, 1, 0600));

#ifdef __x86_64__
    ADD("epoll_wait", epoll_wait, epoll, AT(event), 1, milliseconds);
#else
    ADD("epoll_wait", epoll_pwait, epoll, AT(event), 1, milliseconds);
#endif
    ADD("epoll_pwait", epoll_pwait, epoll, AT(event), 1, milliseconds, AT(given.set), 8);
    ADD("epoll_pwait2", epoll_pwait2, epoll, AT(event), 1, AT(given.span));
    ADD("sigtimedwait", rt_sigtimedwait, AT(given.set), 0, AT(given.span), 8);
    ADD("semtimedop", semtimedop, semaphores, AT(given.take), 1, AT(given.span));
    ADD("io_getevents", io_getevents, 0, 1, 1, AT(completion), AT(given.span));
    ADD("io_pgetevents", io_pgetevents, 0, 1, 1, AT(completion), AT(given.span));
    ADD("io_uring_enter", io_uring_enter, 0, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
        AT(given.uring), sizeof given.uring);
    ADD("io_uring_submit", io_uring_enter, 0, 1, 2, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
        AT(given.uring), sizeof given.uring);
#ifdef __x86_64__
    ADD("poll", poll, 0, 0, milliseconds);
#else
    static struct timespec left;
    left = given.span;
    ADD("poll", ppoll, 0, 0, AT(left));
#endif
    ADD("recv", recvfrom, timed(tcp(), SO_RCVTIMEO, milliseconds), AT(received), 1);
    ADD("read", read, timed(local(SOCK_DGRAM), SO_RCVTIMEO, milliseconds), AT(received), 1);
    ADD("recv-part", recvfrom, timed(tcp(), SO_RCVTIMEO, milliseconds), AT(received), SMALL, MSG_WAITALL);
    require(write(far, pattern, 7));
    ADD("accept", accept4, timed(tcp_listener(), SO_RCVTIMEO, milliseconds));
    ADD("write", write, filled(local(SOCK_STREAM)), AT(pattern), 1000);
    ADD("tty", read, terminal(0, milliseconds / 100), AT(received), 1);
    tcp_listener();
    ADD("connect-tcp", connect, refused_for_now((struct sockaddr *)&loopback, sizeof loopback), AT(loopback),
        sizeof loopback);
    listener((struct sockaddr *)&name, &size, sizeof name.sun_family);
    ADD("connect-unix", connect, refused_for_now((struct sockaddr *)&name, size), AT(name), size);
}

/* These belong to one process. A ring starts with a request that does nothing, as all zeros are that. */
static void make_context(struct blocked_case *one)
{
    struct io_uring_params ring = {0};
    if (one->number == SYS_io_getevents || one->number == SYS_io_pgetevents)
        require(syscall(SYS_io_setup, 1, &one->arguments[0]));
    if (one->number != SYS_io_uring_enter)
        return;
    one->arguments[0] = require(syscall(SYS_io_uring_setup, 2, &ring));
    char *queue =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, (int)one->arguments[0], IORING_OFF_SQ_RING);
    *(unsigned *)(queue + ring.sq_off.tail) = one->arguments[1];
}

/* ---- The children ---- */

extern const char after_call[];

#ifdef __x86_64__
#define CALL_BYTES 2

static APART long checked_call(long number, const long *arguments, int *is_intact)
{
    register long a __asm__("rdi") = arguments[0], b __asm__("rsi") = arguments[1],
                    c __asm__("rdx") = arguments[2], d __asm__("r10") = arguments[3],
                    e __asm__("r8") = arguments[4], f __asm__("r9") = arguments[5];
    long red_zone;
    char carry;
    __asm__ volatile("movq $77, -128(%%rsp); stc; syscall; after_call: setc %1; mov -128(%%rsp), %2"
                     : "+a"(number), "=&r"(carry), "=&r"(red_zone), "+r"(a), "+r"(b), "+r"(c), "+r"(d),
                       "+r"(e), "+r"(f)
                     :
                     : "rcx", "r11", "memory");
    *is_intact = carry && red_zone == 77 && a == arguments[0] && b == arguments[1] && c == arguments[2] &&
                 d == arguments[3] && e == arguments[4] && f == arguments[5];
    return number;
}
#else
#define CALL_BYTES 4

static APART long checked_call(long number, const long *arguments, int *is_intact)
{
    register long a __asm__("x0") = arguments[0], b __asm__("x1") = arguments[1],
                    c __asm__("x2") = arguments[2], d __asm__("x3") = arguments[3],
                    e __asm__("x4") = arguments[4], f __asm__("x5") = arguments[5], g __asm__("x7") = 77,
                    call __asm__("x8") = number;
    long below, carry;
    __asm__ volatile(
        "str x7, [sp, -8]; cmp x7, x7; svc 0; .globl after_call; after_call: cset %0, cs; ldr %1, [sp, -8]"
        : "=&r"(carry), "=&r"(below), "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g),
          "+r"(call)
        :
        : "cc", "memory");
    *is_intact = carry && (below == 77 || handled_at) && b == arguments[1] && c == arguments[2] &&
                 d == arguments[3] && e == arguments[4] && f == arguments[5] && g == 77 &&
                 (call == number || call == SYS_restart_syscall);
    return a;
}
#endif

static void on_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
#ifdef __x86_64__
    handled_at = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
    handled_at = (long)((ucontext_t *)context)->uc_mcontext.pc;
#endif
}

static void confine(long number)
{
    const long allowed[] = {number, SYS_write, SYS_exit_group, SYS_clock_gettime, SYS_restart_syscall};
    struct sock_filter steps[16] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (size_t i = 0; i < sizeof allowed / sizeof *allowed; i++) {
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, steps}));
}

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void block(struct blocked_case *one, int is_confined)
{
    __typeof__(given) before;
    memcpy(&before, &given, sizeof given);
    make_context(one);
    if (is_confined)
        confine(one->number);
    STAP_PROBE(blocked, hit);
    int is_intact;
    long start = now();
    long result = checked_call(one->number, one->arguments, &is_intact);
    long waited = now() - start;
    STAP_PROBE(blocked, hit);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no byte may change, padding included */
    is_intact &= memcmp(&before, &given, sizeof given) == 0;
    is_intact &= !handled_at || (unsigned long)(AT(after_call) - handled_at) <= CALL_BYTES;
    if (one->peer == FEEDS && result == one->whole)
        is_intact &= memcmp(received, pattern, one->bytes) == 0;
    char text[100];
    char number[24];
    sprintf(number, "%ld", result);
    const char *outcome = result < 0             ? strerrorname_np((int)-result)
                          : !one->peer           ? number
                          : result == one->whole ? "whole"
                                                 : "part";
    int length =
        sprintf(text, "%s %s %s %ld\n", one->name, outcome, is_intact ? "intact" : "damaged", waited);
    _exit(write(STDOUT_FILENO, text, length) != length);
}

static void finish(struct blocked_case *one)
{
    int status;
    int has_ended = 0;
    while (one->peer && one->moved < one->bytes) {
        if (poll(&(struct pollfd){one->end, one->peer == DRAINS ? POLLIN : POLLOUT}, 1, 10) > 0)
            move_step(one);
        else if ((has_ended = waitpid(one->child, &status, WNOHANG) > 0))
            break;
    }
    if (!has_ended)
        waitpid(one->child, &status, 0);
    if (status)
        printf("%s died\n", one->name);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    milliseconds = atol(argv[2]);
    for (size_t i = 0; i < LARGE; i++)
        pattern[i] = i % 251;
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    signal(SIGHUP, SIG_IGN);
    if (strcmp(argv[1], "transfers") == 0)
        add_transfers();
    else
        add_timeouts();
    for (struct blocked_case *one = cases; one < cases + case_count; one++) {
        if (one->peer == FEEDS)
            move_step(one);
        if (!(one->child = require(fork())))
            block(one, argc > 3);
    }
    for (size_t i = 0; i < case_count; i++)
        printf("%d:%ld%c", cases[i].child, cases[i].number, i + 1 < case_count ? ' ' : '\n');
    while (getchar() != EOF) {
        for (size_t i = 0; i < case_count; i++)
            move_step(&cases[i]);
        puts("moved");
    }
    for (size_t i = 0; i < case_count; i++)
        finish(&cases[i]);
    semctl(semaphores, 0, IPC_RMID);
}
