/* odd_threads WAY: a process to attach to. It passes the marker ten times for each line of input.
 *
 *   polled     has io_uring's polling thread          headless   its first thread has ended
 *   workers    starts one of io_uring's workers at each line, and has one from the start
 *
 * The line "exec" makes it start afresh. */
#include <linux/io_uring.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

static char **arguments;
static pthread_t first;

/* A request that does nothing, which a worker must carry out. Each thread has workers of its own. */
static void *start_worker(void *started)
{
    struct io_uring_params parameters = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    request->flags = IOSQE_ASYNC;
    *(unsigned *)(queue + parameters.sq_off.tail) = 1;
    if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1)
        exit(2);
    pthread_barrier_wait(started);
    for (;;)
        pause();
}

static void add_worker(void)
{
    pthread_t thread;
    pthread_barrier_t started;
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, start_worker, &started);
    pthread_barrier_wait(&started);
    pthread_barrier_destroy(&started);
}

__attribute__((noinline)) void step(void)
{
    STAP_PROBE(odd_threads, hit);
}

static void *serve(void *is_alone)
{
    char line[16];
    if (is_alone)
        pthread_join(first, NULL);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        if (strcmp(line, "exec\n") == 0)
            execv(arguments[0], arguments);
        if (strcmp(arguments[1], "workers") == 0)
            add_worker();
        for (int i = 0; i < 10; i++)
            step();
        puts("done");
    }
    puts("unharmed");
    exit(0);
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    first = pthread_self();
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (strcmp(argv[1], "headless") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, serve, &first);
        pthread_exit(NULL);
    }
    if (strcmp(argv[1], "workers") == 0)
        add_worker();
    else if (syscall(SYS_io_uring_setup, 8,
                     &(struct io_uring_params){.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 10}) < 0)
        return 2;
    serve(NULL);
}
