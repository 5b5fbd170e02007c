#include "runtime/kernel/bpf/links.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/progress.h"
#include "support/system/clock.h"
#include "support/system/interrupt.h"

/* While the kernel removes a uprobe it adds none, and a new process waits for its own. */
#define QUIET_TIME (250 * MILLISECOND)

enum {
    LONGEST_BACKLOG = 1024,
};

void links_init(struct links *links)
{
    *links = (struct links){.lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER};
}

void links_add(struct links *links, struct link link)
{
    vector_push(NULL, &links->open, link);
    pthread_mutex_lock(&links->lock);
    links->last_added = clock_now();
    pthread_mutex_unlock(&links->lock);
}

static void *close_unwanted(void *argument)
{
    struct links *links = argument;
    pthread_mutex_lock(&links->lock);
    while (links->unwanted.count || !links->is_over) {
        if (!links->unwanted.count) {
            links->is_urgent = false;
            pthread_cond_wait(&links->has_work, &links->lock);
            continue;
        }
        int64_t quiet = links->last_added + QUIET_TIME;
        if (!links->is_over && !links->is_urgent && links->unwanted.count <= LONGEST_BACKLOG &&
            clock_now() < quiet) {
            struct timespec deadline = clock_span(quiet);
            pthread_cond_clockwait(&links->has_work, &links->lock, CLOCK_MONOTONIC, &deadline);
            continue;
        }
        int descriptor = links->unwanted.items[--links->unwanted.count];
        pthread_mutex_unlock(&links->lock);
        close(descriptor);
        pthread_mutex_lock(&links->lock);
        links->closed++;
        if (links->is_over)
            progress_count(links->closed, links->total);
    }
    pthread_mutex_unlock(&links->lock);
    return NULL;
}

/* With NO_PROCESS it hands over every link, and ends the run. Returns how many wait to be closed. */
static size_t hand_over(struct links *links, pid_t process)
{
    size_t kept = 0;
    pthread_mutex_lock(&links->lock);
    links->is_over = process == NO_PROCESS;
    vector_each(link, &links->open) {
        if (links->is_over || link->process == process)
            vector_push(NULL, &links->unwanted, link->descriptor);
        else
            links->open.items[kept++] = *link;
    }
    links->total += links->open.count - kept;
    links->open.count = kept;
    size_t backlog = links->unwanted.count;
    pthread_cond_broadcast(&links->has_work);
    pthread_mutex_unlock(&links->lock);
    return backlog;
}

static void have_closers(struct links *links, size_t wanted)
{
    while (links->closer_count < wanted && links->closer_count < MAX_CLOSERS &&
           thread_start(&links->closers[links->closer_count], close_unwanted, links))
        links->closer_count++;
}

void links_close_process(struct links *links, pid_t process)
{
    have_closers(links, hand_over(links, process) != 0);
}

void links_hurry(struct links *links)
{
    pthread_mutex_lock(&links->lock);
    links->is_urgent = true;
    pthread_cond_broadcast(&links->has_work);
    pthread_mutex_unlock(&links->lock);
}

void links_give_up(struct links *links, int descriptor)
{
    for (size_t i = links->open.count; i-- > 0;)
        if (links->open.items[i].descriptor == descriptor)
            links->open.items[i] = links->open.items[--links->open.count];
}

static void close_now(struct links *links)
{
    size_t backlog = hand_over(links, NO_PROCESS);
    have_closers(links, backlog > 2 ? backlog - 2 : 0);
    close_unwanted(links);
    while (links->closer_count)
        pthread_join(links->closers[--links->closer_count], NULL);
    free(links->open.items);
    free(links->unwanted.items);
    links_init(links);
}

static void close_own(struct links *links, pid_t process, bool only_batches)
{
    struct links own;
    links_init(&own);
    size_t kept = 0;
    vector_each(link, &links->open) {
        if (link->process == process && (link->is_batch || !only_batches))
            links_add(&own, *link);
        else
            links->open.items[kept++] = *link;
    }
    links->open.count = kept;
    close_now(&own);
}

void links_close_process_now(struct links *links, pid_t process)
{
    close_own(links, process, false);
}

void links_close_batches(struct links *links, pid_t process)
{
    close_own(links, process, true);
}

/* Only the last holder of a descriptor waits for the kernel. The child starts once we have closed ours, and
 * says when it is done by ending. */
static void close_in_child(struct links *links)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        char byte;
        close(ends[0]);
        close_range(STDIN_FILENO, STDERR_FILENO, 0);
        TEMP_FAILURE_RETRY(read(ends[1], &byte, 1));
        close_now(links);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    if (child > 0) {
        vector_each(link, &links->open)
            close(link->descriptor);
        links->open.count = 0;
        shutdown(ends[0], SHUT_WR);
        if (interrupt_wait_briefly(ends[0]))
            TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(ends[0]);
}

void links_close_all(struct links *links)
{
    if (links->open.count > (interrupt_has_come() ? 0 : MAX_CLOSERS) && !links->closer_count)
        close_in_child(links);
    close_now(links);
}
