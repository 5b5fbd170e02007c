#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/user/state.h"
#include "runtime/user/tracee.h"
#include "support/clock.h"
#include "support/file.h"

enum {
    EVENTS_PER_ROUND = 64
};

/* How long a thread may take to stop. One that takes longer is asleep in the kernel, where unpatching cannot
 * hurt. */
#define STOP_PATIENCE (3 * SECOND)

void supervisor_say(struct supervisor *supervisor, enum message_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(NULL, format, arguments);
    va_end(arguments);
    if (text_list_has(&supervisor->said, text)) {
        free(text);
        return;
    }
    channel_send(supervisor->channel, kind, 0, text);
    vector_push(NULL, &supervisor->said, text);
}

void supervisor_command_ended(struct supervisor *supervisor, int status)
{
    int cause;
    if (read(supervisor->launch.outcome, &cause, sizeof cause) == sizeof cause)
        supervisor_say(supervisor, MESSAGE_ERROR, "cannot run '%s': %s%s", supervisor->program,
                       strerror(cause),
                       cause == ENOENT ? "; the interpreter that it names may be missing" : "");
    else
        channel_send(supervisor->channel, MESSAGE_ENDED, status, "");
    supervisor->has_ended = true;
}

/* Signals for tscript's process group are not for the supervisor, which goes when the controller has gone. */
static int step_back(void)
{
    static const int FROM_TERMINAL[] = {SIGINT,  SIGQUIT, SIGHUP,  SIGTERM, SIGTSTP,
                                        SIGTTIN, SIGTTOU, SIGPIPE, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(FROM_TERMINAL); i++)
        signal(FROM_TERMINAL[i], SIG_IGN);
    prctl(PR_SET_NAME, "ts-supervisor");
    int null = open("/dev/null", O_RDWR);
    for (int descriptor = STDIN_FILENO; descriptor <= STDOUT_FILENO; descriptor++)
        dup2(null, descriptor);
    file_close(&null);

    /* Each traced process costs a descriptor. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child, NULL);
    return signalfd(-1, &child, SFD_NONBLOCK);
}

/* However this thread dies, the kernel then takes its id out of the word, as it does for a robust mutex. */
static void show_life(uint32_t *alive)
{
    static struct robust_list entry;
    static struct robust_list_head head;
    head = (struct robust_list_head){.list.next = &entry,
                                     .futex_offset = (long)((uintptr_t)alive - (uintptr_t)&entry)};
    entry.next = &head.list;
    syscall(SYS_set_robust_list, &head, sizeof head);
    SHARED_STORE(*alive, (uint32_t)gettid());
}

struct doorbell {
    uint32_t *word;
    int event;
};

/* A futex cannot be polled, so a second thread turns it into something that can. */
static void *listen_to_doorbell(void *argument)
{
    const struct doorbell *doorbell = argument;
    for (uint32_t seen = 0;;) {
        syscall(SYS_futex, doorbell->word, FUTEX_WAIT, seen, NULL);
        seen = SHARED_LOAD(*doorbell->word);
        eventfd_write(doorbell->event, 1);
    }
    return NULL;
}

static void answer_doorbell(struct supervisor *supervisor)
{
    vector_each(item, &supervisor->tasks) {
        struct task *task = *item;
        struct worker *worker = region_place(&supervisor->memory->region, task->worker);
        uint32_t waiting = false;
        /* Only the thread's private word is proof: any target can write to the region. */
        if (task->worker && __atomic_exchange_n(&worker->wants_supervisor, false, __ATOMIC_SEQ_CST) &&
            tracee_read(task->space->memory, task->block + offsetof(struct agent_thread, waiting), &waiting,
                        sizeof waiting) &&
            waiting)
            task->wants_modules = tracee_request(PTRACE_INTERRUPT, task->tid, 0, 0);
    }
}

static bool start_tracing(struct supervisor *supervisor, struct doorbell *doorbell, struct problem *problem)
{
    pthread_t listener;
    *doorbell = (struct doorbell){&supervisor->memory->region.header->doorbell, eventfd(0, EFD_NONBLOCK)};
    if (doorbell->event < 0 || pthread_create(&listener, NULL, listen_to_doorbell, doorbell) != 0)
        return problem_set(problem, "cannot start the supervisor's second thread");
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *clock = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
    supervisor->clock_offset = clock ? (int64_t)((uintptr_t)clock - getauxval(AT_SYSINFO_EHDR)) : 0;
    supervisor->own_filters = (long)tracee_status(getpid(), "Seccomp_filters", 10);
    show_life(supervisor->memory->alive);
    task_add(supervisor, supervisor->launch.pid, TASK_RUNNING);
    return launch_trace(&supervisor->launch, problem);
}

static void drain_descriptor(int descriptor)
{
    struct signalfd_siginfo ignored;
    while (read(descriptor, &ignored, sizeof ignored) > 0)
        continue;
}

/* Returns when the command has ended or the controller has closed the channel. */
static void follow(struct supervisor *supervisor, int children, int doorbell)
{
    struct pollfd sources[] = {
        {supervisor->channel, POLLIN, 0}, {children, POLLIN, 0}, {doorbell, POLLIN, 0}};
    for (;;) {
        int handled = 0;
        while (handled < EVENTS_PER_ROUND && events_handle_next(supervisor))
            handled++;
        if (supervisor->has_ended)
            return;
        poll(sources, COUNT_OF(sources), handled == EVENTS_PER_ROUND ? 0 : -1);
        if (sources[0].revents) {
            struct message message;
            if (!channel_receive(supervisor->channel, &message))
                return;
            supervisor->is_released = true;
            if (!message.number && supervisor->memory)
                return;
            file_write_descriptor(supervisor->launch.gate, "", 1);
            file_close(&supervisor->launch.gate);
        }
        if (sources[1].revents)
            drain_descriptor(children);
        if (sources[2].revents) {
            drain_descriptor(doorbell);
            answer_doorbell(supervisor);
        }
    }
}

/* Returns whether all had stopped already. */
static bool stop_all(const struct supervisor *supervisor)
{
    bool all = true;
    vector_each(item, &supervisor->tasks) {
        const struct task *task = *item;
        if (task->state == TASK_HELD || task->state == TASK_VFORKING || task->state == TASK_ORPHAN)
            continue;
        if (task->tid == task->pid && tracee_is_zombie(task->tid))
            continue;
        tracee_request(PTRACE_INTERRUPT, task->tid, 0, 0);
        all = false;
    }
    return all;
}

/* With the liveness word clear, no new hit begins. Each thread is held once it is out of the agent, so that
 * no handler is left to fault with nobody there to repair it. Then the code can be put back. */
static void undo(struct supervisor *supervisor)
{
    SHARED_STORE(*supervisor->memory->alive, 0);
    supervisor->is_finishing = true;
    int64_t deadline = clock_now() + STOP_PATIENCE;
    while (!stop_all(supervisor) && clock_now() < deadline) {
        clock_sleep(100 * MICROSECOND);
        for (size_t i = 0; i <= supervisor->tasks.count + EVENTS_PER_ROUND && events_handle_next(supervisor);
             i++)
            continue;
    }
    vector_each(task, &supervisor->tasks)
        if ((*task)->space)
            modules_restore((*task)->space);
    vector_each(task, &supervisor->tasks)
        tracee_request(PTRACE_DETACH, (*task)->tid, 0,
                       (*task)->state == TASK_HELD ? (uint64_t)(*task)->held_signal : 0);
}

void supervisor_main(const struct bundle *bundle, const struct command *command,
                     const struct shared_memory *memory, int channel)
{
    static struct supervisor supervisor;
    static struct doorbell doorbell = {.event = -1};
    struct problem problem;
    supervisor = (struct supervisor){
        .bundle = bundle, .memory = memory, .channel = channel, .program = command->arguments[0]};
    /* First of all, so that the command inherits what tscript was given, and nothing of the supervisor's. */
    bool ok = launch_command(command, &supervisor.launch, &problem);
    int children = step_back();
    if (!ok || (memory && !start_tracing(&supervisor, &doorbell, &problem))) {
        channel_send(channel, MESSAGE_ERROR, 0, problem.text);
        _exit(EXIT_FAILURE);
    }
    channel_send(channel, MESSAGE_STARTED, supervisor.launch.pid, "");

    follow(&supervisor, children, doorbell.event);
    if (memory)
        undo(&supervisor);
    /* A script that exits in `begin` leaves the command to run by itself. */
    if (supervisor.is_released && supervisor.launch.gate >= 0)
        file_write_descriptor(supervisor.launch.gate, "", 1);
    channel_send(channel, MESSAGE_DONE, 0, "");
    _exit(EXIT_SUCCESS);
}
