/* loads FOLDER: runs one process after another, each with a known load:
 *
 *   spinner  has the threads spin-300 and spin-100, which use so many milliseconds of CPU
 *   toucher  touches 20,000 new pages, with no system call in between
 *   mover    moves known numbers of bytes through files in FOLDER, a pipe and sockets
 *   orphan   writes 777 bytes after its parent has ended
 *
 * loads FOLDER COUNT: instead starts so many short processes, each of which writes to a file. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    PAGES = 20000,
    MICROSECONDS_PER_CALL = 200,
};

static char block[PAGE];

static void require(int condition)
{
    if (!condition)
        abort();
}

static void *spin(void *argument)
{
    long milliseconds = (long)argument;
    char name[16];
    snprintf(name, sizeof name, "spin-%ld", milliseconds);
    prctl(PR_SET_NAME, name);
    /* Where the kernel leaves out a switch to this thread, its next call shows that it is running. */
    for (long used = 0, shown = 0; used < milliseconds * 1000;) {
        struct timespec clock;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
        used = clock.tv_sec * 1000000 + clock.tv_nsec / 1000;
        if (used - shown > MICROSECONDS_PER_CALL) {
            close(-1);
            shown = used;
        }
    }
    return NULL;
}

static void spinner(void)
{
    pthread_t threads[2];
    require(!pthread_create(&threads[0], NULL, spin, (void *)300) &&
            !pthread_create(&threads[1], NULL, spin, (void *)100));
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void toucher(void)
{
    /* Around a switch that the kernel leaves out, the faults of others would count as its own. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    volatile char *pages =
        mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED);
    madvise((void *)pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        pages[i * PAGE] = 1;
}

/* The kernel reads a path for its tracer only from a page that has been touched, as the stack has. */
static int create(int folder, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "%s", name);
    return openat(folder, path, O_RDWR | O_CREAT | O_TRUNC, 0600);
}

static void mover(void)
{
    int folder = open((char[]){"."}, O_PATH);
    require(folder >= 0);
    int first = create(AT_FDCWD, "first");
    int second = create(folder, "second");
    int ends[2];
    int sockets[2];
    require(!pipe(ends) && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    for (int i = 0; i < 250; i++)
        require(write(first, block, 4000) == 4000);
    require(pread(first, block, PAGE, 999000) == 1000 && read(first, block, PAGE) == 0);
    require(sendfile(second, first, &(off_t){0}, 30000) == 30000);
    require(writev(dup2(ends[1], 40), (struct iovec[]){{block, 200}, {block, 300}}, 2) == 500);
    require(read(ends[0], block, PAGE) == 500 && read(ends[1], block, PAGE) < 0);
    require(send(sockets[0], block, 60, 0) == 60 && recv(sockets[1], block, PAGE, 0) == 60);
}

static void orphan(void)
{
    pid_t parent = getpid();
    if (fork())
        return;
    while (getppid() == parent)
        usleep(1000);
    require(write(create(AT_FDCWD, "late"), block, 777) == 777);
}

static void brief(void)
{
    require(write(create(AT_FDCWD, "brief"), block, 1) == 1);
}

/* The pipe closes when the child and all that it has started are gone. */
static void run(const char *name, void (*load)(void))
{
    int ends[2];
    int status;
    require(!pipe(ends));
    if (!fork()) {
        prctl(PR_SET_NAME, name);
        load();
        _exit(0);
    }
    close(ends[1]);
    require(wait(&status) > 0 && !status && !read(ends[0], block, 1));
    close(ends[0]);
}

int main(int argc, char **argv)
{
    require(argc > 1 && !chdir(argv[1]));
    for (long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0; count > 0; count--)
        run("brief", brief);
    if (argc > 2)
        return 0;
    run("spinner", spinner);
    run("toucher", toucher);
    run("mover", mover);
    run("orphan", orphan);
    return 0;
}
