/* Provokes kernel events in known numbers. Usage: workload KIND... [PATH]. It is linked statically, so that
 * its start makes few calls of its own, and its addresses are the same in every run. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../optimiser.h"
#include "../sampler.h"

enum {
    PAGE = 4096,
    CLOSED_PORT = 9,
    MILLISECOND = 1000000,
};

static char buffer[16 * PAGE] __attribute__((aligned(PAGE)));
static char folder[] = "/tmp/workload-XXXXXX";
static const char *argument;

static long check(long result)
{
    if (result < 0) {
        perror("workload");
        exit(EXIT_FAILURE);
    }
    return result;
}

static void enter_folder(void)
{
    memset(strchr(folder, '-') + 1, 'X', strlen("XXXXXX"));
    check(mkdtemp(folder) ? chdir(folder) : -1);
}

static void nap(long milliseconds)
{
    syscall(SYS_nanosleep, &(struct timespec){0, milliseconds * MILLISECOND}, NULL);
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void calls(void)
{
    for (int i = 0; i < 500; i++)
        syscall(SYS_getppid);
    for (int i = 0; i < 70; i++)
        close(-1);
    for (int i = 0; i < 20; i++)
        nap(5);
}

/* Between two calls of sched_yield, which mark the part to compare with strace. The C library makes
 * the calls that differ among machines. */
static void variety(void)
{
    char *place = (char *)0x10000000;
    int pipe_ends[2];
    uint64_t signals = 1U << (SIGINT - 1) | 1U << (SIGUSR1 - 1);
    struct sockaddr_in closed = loopback(CLOSED_PORT);
    syscall(SYS_close_range, 3, ~0U, 0);
    enter_folder();
    umask(027);
    syscall(SYS_sched_yield);
    syscall(SYS_umask, 022);
    mkdir("sub", 0750);
    syscall(SYS_openat, AT_FDCWD, "sub/a \"b\"", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
#ifdef SYS_open
    syscall(SYS_open, "absent", O_RDONLY | O_NOFOLLOW);
#else
    open("absent", O_RDONLY | O_NOFOLLOW);
#endif
    syscall(SYS_write, 3, "one line\n\tand more than thirty-two bytes", 40);
    syscall(SYS_lseek, 3, -36L, SEEK_END);
    syscall(SYS_read, 3, buffer, 5);
    syscall(SYS_pwrite64, 3, "xy", 2, 1);
    syscall(SYS_pread64, 3, buffer, 4, 0);
    syscall(SYS_ftruncate, 3, 10);
    syscall(SYS_fchmod, 3, 0600);
    syscall(SYS_fchown, 3, -1, -1);
    syscall(SYS_flock, 3, LOCK_EX | LOCK_NB);
    syscall(SYS_fdatasync, 3);
    syscall(SYS_dup, 3);
    dup2(4, 9);
    syscall(SYS_dup3, 9, 10, O_CLOEXEC);
    syscall(SYS_close, 77);
    rename("sub/a \"b\"", "file");
    symlink("file", "link");
    KEEP(readlink("link", buffer, 100));
    KEEP(access("link", R_OK | W_OK));
    unlink("link");
    unlink("file");
    syscall(SYS_chdir, "absent");
    syscall(SYS_unlinkat, AT_FDCWD, "sub", AT_REMOVEDIR);
    syscall(SYS_pipe2, pipe_ends, O_NONBLOCK | O_CLOEXEC);
    syscall(SYS_mmap, place, 2L * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1,
            0L);
    syscall(SYS_mprotect, place, (long)PAGE, PROT_NONE);
    syscall(SYS_madvise, place, (long)PAGE, MADV_DONTNEED);
    syscall(SYS_munmap, place, 2L * PAGE);
    syscall(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, IPPROTO_UDP);
    syscall(SYS_connect, 7, &closed, sizeof closed);
    syscall(SYS_shutdown, 7, SHUT_RDWR);
    syscall(SYS_listen, 7, 5);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &signals, NULL, sizeof signals);
    syscall(SYS_kill, 0x7fffffff, SIGTERM);
    nap(1);
    syscall(SYS_sched_yield);
    rmdir(folder);
}

/* Number 20 is getpid by the 32-bit convention, and writev by the other. */
static void old_calls(void)
{
#ifdef __x86_64__
    for (int i = 0; i < 7; i++) {
        long result = 20;
        __asm__ volatile("int $0x80" : "+a"(result) : "b"(11), "D"(55) : "memory", "r8", "r9", "r10", "r11");
    }
#endif
    syscall(SYS_writev, 1, NULL, 0);
}

static void files(void)
{
    enter_folder();
    int file = (int)check(open("data", O_RDWR | O_CREAT, 0600));
    for (int i = 0; i < 100; i++)
        check(write(file, buffer, PAGE));
    for (int i = 0; i < 50; i++)
        check(pread(file, buffer, PAGE, 0));
    for (int i = 0; i < 3; i++)
        open("/absent", O_RDONLY);
    open("data/below", O_RDONLY);
    unlink("absent");
    check(unlink("data"));
    check(unlinkat((int)check(open("/tmp", O_PATH)), folder + strlen("/tmp/"), AT_REMOVEDIR));
}

static void disk(void)
{
    int file = (int)check(open(argument, O_RDONLY | O_DIRECT));
    for (long i = 0; i < 25; i++)
        check(pread(file, buffer, PAGE, 2 * i * PAGE));
}

static void disk_write(void)
{
    check(pwrite((int)check(open(argument, O_WRONLY | O_DIRECT)), buffer, 2L * PAGE, 0));
}

static void processes(void)
{
    /* On the stack, these are in memory when the call starts. */
    char name[] = "/proc/self/exe";
    char kind[] = "status";
    for (int i = 0; i < 3; i++) {
        if (!fork())
            execl(name, name, kind, NULL);
        wait(NULL);
    }
    pid_t child = fork();
    if (!child)
        pause();
    nap(50);
    kill(child, SIGKILL);
    wait(NULL);
}

static void status(void)
{
    _exit(7);
}

static void ignore(int signal)
{
    (void)signal;
}

static void signals(void)
{
    signal(SIGUSR1, ignore);
    for (int i = 0; i < 5; i++)
        kill(getpid(), SIGUSR1);
}

static void rare(void)
{
    int ends[2];
    uint64_t pending;
    struct iovec parts[] = {{buffer, 3}, {buffer, 4}};
    check(pipe(ends));
    check(writev(ends[1], parts, 2));
    check(readv(ends[0], parts, 2));
    syscall(SYS_tkill, gettid(), SIGWINCH);
    syscall(SYS_tgkill, getpid(), gettid(), SIGURG);
    fsync((int)check(open("/proc/self/ns/net", O_RDONLY)));
    fsync((int)check(syscall(SYS_eventfd2, 0, 0)));
    syscall(SYS_ioctl, -1, 0x80045430L, NULL);
    syscall(SYS_kill, 0x7fffffff, 0);
    syscall(SYS_rt_sigpending, &pending, sizeof pending);
    syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){6}, NULL, sizeof pending);
}

static void faults(void)
{
    char *heap = sbrk(301L * PAGE);
    madvise(heap + PAGE - (uintptr_t)heap % PAGE, 300L * PAGE, MADV_NOHUGEPAGE);
    for (long i = 1; i <= 300; i++)
        ((volatile char *)heap)[i * PAGE] = 1;
}

/* Passes addresses to calls that fail before they look at them: to descriptor -2 ten of pages that have not
 * been touched, and to -3 four that are bad. */
static void untouched(void)
{
    int file = (int)check(open("/proc/self/exe", O_RDONLY));
    for (int i = 0; i < 10; i++)
        syscall(SYS_write, -2, mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0), 4);
    char *pages = mmap(NULL, 3L * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'x', PAGE);
    check(mprotect(pages + PAGE, PAGE, PROT_NONE));
    check(munmap(pages + 2L * PAGE, PAGE));
    const char *bad[] = {NULL, pages + PAGE - 2, pages + PAGE, pages + 2L * PAGE};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        syscall(SYS_write, -3, bad[i], 4);
}

static void pipes(void)
{
    for (int i = 0, ends[2]; i < 200; i++) {
        check(pipe(ends));
        close(ends[0]);
        close(ends[1]);
    }
}

static int bind_anywhere(int type, struct sockaddr_in *address)
{
    int server = (int)check(socket(AF_INET, type, 0));
    *address = loopback(0);
    check(bind(server, (struct sockaddr *)address, sizeof *address));
    check(getsockname(server, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    return server;
}

/* Prints the port that accepts, and one that refuses. */
static void tcp(void)
{
    struct sockaddr_in open_address;
    struct sockaddr_in closed_address;
    int server = bind_anywhere(SOCK_STREAM, &open_address);
    bind_anywhere(SOCK_STREAM, &closed_address);
    check(listen(server, 5));
    for (int i = 0; i < 3; i++) {
        int client = (int)check(socket(AF_INET, SOCK_STREAM, 0));
        check(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
        check(connect(client, (struct sockaddr *)&open_address, sizeof open_address));
        int peer = (int)check(accept(server, NULL, NULL));
        check(write(client, buffer, 1000));
        check(recv(peer, buffer, 1000, MSG_WAITALL));
        check(send(peer, buffer, 10, 0));
        check(read(client, buffer, 10));
        close(client);
        close(peer);
    }
    int refused = (int)check(socket(AF_INET, SOCK_STREAM, 0));
    if (connect(refused, (struct sockaddr *)&closed_address, sizeof closed_address) < 0)
        printf("ports %d %d\n", ntohs(open_address.sin_port), ntohs(closed_address.sin_port));
}

static void udp(void)
{
    struct sockaddr_in address;
    int server = bind_anywhere(SOCK_DGRAM, &address);
    int client = (int)check(socket(AF_INET, SOCK_DGRAM, 0));
    for (int i = 0; i < 64; i++) {
        check(sendto(client, buffer, 982, 0, (struct sockaddr *)&address, sizeof address));
        check(recv(server, buffer, sizeof buffer, 0));
    }
    printf("ports %d\n", ntohs(address.sin_port));
}

static void udp6(void)
{
    struct sockaddr_in6 address = {
        .sin6_family = AF_INET6, .sin6_port = htons(7006), .sin6_addr = in6addr_loopback};
    int both = (int)check(socket(AF_INET6, SOCK_DGRAM, 0));
    /* An extension header that has only padding. */
    check(setsockopt(both, IPPROTO_IPV6, IPV6_DSTOPTS, (const char[8]){0, 0, 1, 4}, 8));
    check(bind(both, (struct sockaddr *)&address, sizeof address));
    check(connect(both, (struct sockaddr *)&address, sizeof address));
    check(send(both, "six", 3, 0));
    check(recv(both, buffer, sizeof buffer, 0));
    check(connect(both, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
}

static void drops(void)
{
    struct sockaddr_in address;
    close(bind_anywhere(SOCK_DGRAM, &address));
    int client = (int)check(socket(AF_INET, SOCK_DGRAM, 0));
    for (int i = 0; i < 17; i++)
        check(sendto(client, buffer, 10, 0, (struct sockaddr *)&address, sizeof address));
}

static void futexes(void)
{
    static int lock;
    for (int i = 0; i < 12; i++)
        syscall(SYS_futex, &lock, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 5L * MILLISECOND});
    syscall(SYS_futex, &lock, FUTEX_WAKE_PRIVATE, 1);
    printf("lock %p\n", (void *)&lock);
}

static long milliseconds_of(clockid_t clock)
{
    struct timespec time;
    check(clock_gettime(clock, &time));
    return time.tv_sec * 1000 + time.tv_nsec / MILLISECOND;
}

static struct rusage own_usage(void)
{
    struct rusage usage;
    check(getrusage(RUSAGE_SELF, &usage));
    return usage;
}

static void usage(void)
{
    struct rusage usage = own_usage();
    printf("faults %ld\n", usage.ru_minflt + usage.ru_majflt);
}

/* Prints how often the kernel says that it slept. With its pages locked, only a nap can make it. */
static void naps(void)
{
    check(mlockall(MCL_CURRENT));
    long start = milliseconds_of(CLOCK_MONOTONIC);
    long before = own_usage().ru_nvcsw;
    for (int i = 0; i < 20; i++)
        nap(5);
    long sleeps = own_usage().ru_nvcsw - before;
    printf("sleeps %ld ms %ld\n", sleeps, milliseconds_of(CLOCK_MONOTONIC) + 1 - start);
}

/* Prints how often the soft interrupt for received packets has run, on all CPUs. */
static void receptions(void)
{
    long total = 0;
    buffer[check(read((int)check(open("/proc/softirqs", O_RDONLY)), buffer, sizeof buffer - 1))] = '\0';
    for (char *at = strchr(strstr(buffer, "NET_RX"), ':') + 1; *at != '\n';)
        total += strtol(at, &at, 10);
    printf("receptions %ld\n", total);
}

/* Works, nearly always in the kernel, until that has sampled it 500 times at 499 Hz. Prints that number, and
 * the milliseconds of CPU time that came before. */
static void busy(void)
{
    int random = (int)check(open("/dev/urandom", O_RDONLY));
    sampler_t *sampler = sampler_start(499);
    long start_up = milliseconds_of(CLOCK_PROCESS_CPUTIME_ID);
    while (sampler_count(sampler) < 500)
        check(read(random, buffer, sizeof buffer));
    printf("samples %ld after %ld\n", sampler_count(sampler), start_up);
}

int main(int count, char **words)
{
#define KIND(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } KINDS[] = {KIND(calls),     KIND(variety),   KIND(old_calls), KIND(files),  KIND(disk),
                 KIND(processes), KIND(status),    KIND(signals),   KIND(faults), KIND(pipes),
                 KIND(tcp),       KIND(udp),       KIND(udp6),      KIND(drops),  KIND(futexes),
                 KIND(busy),      KIND(rare),      KIND(usage),     KIND(naps),   KIND(receptions),
                 KIND(untouched), KIND(disk_write)};
    argument = words[count - 1];
    for (int word = 1; word < count; word++)
        for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++)
            if (strcmp(words[word], KINDS[i].name) == 0)
                KINDS[i].run();
    return 0;
}
