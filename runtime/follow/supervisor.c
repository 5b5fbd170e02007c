#include "runtime/follow/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/follow/state.h"
#include "runtime/select/finder.h"
#include "runtime/tracee.h"
#include "support/system/clock.h"
#include "support/system/file.h"

#define DESCENDANT_POLL (100 * MILLISECOND)

static void take_message(struct supervisor *supervisor)
{
    struct message message;
    supervisor->controller_seen = clock_now();
    if (!channel_receive(supervisor->channel, &message)) {
        supervisor->is_dismissed = true;
    } else if (message.head.kind == MESSAGE_WAITING) {
        supervisor->last_answered = message.head.number;
    } else if (message.head.kind == MESSAGE_PAUSE) {
        pauses_begin(supervisor, (pid_t)message.head.number);
    } else if (message.head.kind == MESSAGE_RESUME) {
        pauses_end(supervisor, (pid_t)message.head.number);
    } else if (message.head.kind == MESSAGE_BEGUN) {
        /* A thread that was forking as it was covered has had time to finish. */
        following_cover_all(supervisor);
        outbox_begin(supervisor);
        supervisor_tell(supervisor, MESSAGE_STARTED, 0, "");
    } else if (message.head.kind == MESSAGE_RELEASE) {
        outbox_begin(supervisor);
        supervisor->is_released = true;
        supervisor->is_dismissed |= !message.head.number && supervisor->memory;
    }
}

void supervisor_command_ended(struct supervisor *supervisor, int status)
{
    int cause;
    if (supervisor->options->command &&
        read(supervisor->launch.outcome, &cause, sizeof cause) == sizeof cause)
        supervisor_say(supervisor, MESSAGE_ERROR, "cannot run '%s': %s%s",
                       supervisor->options->command->arguments[0], strerror(cause),
                       cause == ENOENT ? "; the interpreter that it names may be missing" : "");
    else
        supervisor_tell(supervisor, MESSAGE_ENDED, status, "");
    supervisor->has_ended = true;
}

/* Signals for tscript's process group are not for the supervisor, which goes when the controller has gone. */
static int step_back(int output)
{
    static const int FROM_TERMINAL[] = {SIGINT,  SIGQUIT, SIGHUP,  SIGTERM, SIGTSTP,
                                        SIGTTIN, SIGTTOU, SIGPIPE, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(FROM_TERMINAL); i++)
        signal(FROM_TERMINAL[i], SIG_IGN);
    prctl(PR_SET_NAME, SUPERVISOR_NAME);
    prctl(PR_SET_TIMERSLACK, 5 * MICROSECOND);
    int null = open("/dev/null", O_RDWR);
    for (int descriptor = STDIN_FILENO; descriptor <= STDOUT_FILENO; descriptor++)
        dup2(null, descriptor);
    /* A file that has been rotated away must be able to go. */
    if (output > STDERR_FILENO)
        dup2(null, output);
    file_close(&null);

    /* Each traced process costs a descriptor. */
    process_raise_file_limit();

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
    static struct robust_list entries[2];
    static struct robust_list_head head;
    _Static_assert(sizeof *entries == AGENT_PRESENT, "one offset leads from each entry to its word");
    head = (struct robust_list_head){.list.next = &entries[0],
                                     .futex_offset = (long)((uintptr_t)alive - (uintptr_t)entries)};
    entries[0].next = &entries[1];
    entries[1].next = &head.list;
    syscall(SYS_set_robust_list, &head, sizeof head);
    STORE_RELEASE(alive[AGENT_PRESENT / sizeof *alive], (uint32_t)gettid());
    STORE_RELEASE(*alive, (uint32_t)gettid());
}

static bool start_tracing(struct supervisor *supervisor, struct problem *problem)
{
    supervisor->agents = agents_of_run(supervisor->bundle, supervisor->memory);
    show_life(supervisor->memory->alive);
    supervisor->is_tracing = true;
    return attach_targets(supervisor, problem);
}

static void open_gate(struct supervisor *supervisor)
{
    if (!supervisor->is_released || supervisor->launch.gate < 0)
        return;
    file_write_descriptor(supervisor->launch.gate, "", 1);
    file_close(&supervisor->launch.gate);
}

/* No thread may be traced, as this hears of no stop. */
static void await_maps(const struct supervisor *supervisor, bool even_if_dismissed)
{
    while (supervisor->maps && !user_maps_are_read(supervisor->maps, 0) &&
           (even_if_dismissed || !channel_is_closed(supervisor->channel)))
        clock_sleep(MILLISECOND);
}

/* Returns whether ptrace is needed, and leaves `problem` empty unless it fails. */
static bool prepare_to_follow(struct supervisor *supervisor, struct problem *problem)
{
    supervisor->planner = planner_start(supervisor->bundle, !supervisor->options->command);
    if (!supervisor->planner)
        return problem_set(problem, "cannot start the supervisor's threads");
    supervisor->maps = user_maps_start(supervisor->bundle, supervisor->bundle->maps_runtime == RUNTIME_USER
                                                               ? &supervisor->memory->region
                                                               : supervisor->region);
    if (supervisor->maps)
        user_maps_work_in_background(supervisor->maps);
    if (!following_start(supervisor))
        return true;
    await_maps(supervisor, false);
    return false;
}

static void pass_on_warning(struct supervisor *supervisor)
{
    const char *warning = user_maps_take_warning(supervisor->maps);
    if (warning)
        supervisor_say(supervisor, MESSAGE_WARNING, "%s", warning);
}

static void report_survivors(struct supervisor *supervisor)
{
    struct arena arena = {0};
    pid_list known = supervisor->watcher ? watcher_processes(supervisor->watcher, &arena) : (pid_list){0};
    vector_each(task, &supervisor->tasks)
        if ((*task)->thread.tid == (*task)->thread.pid && !supervisor->watcher)
            vector_push(&arena, &known, (*task)->thread.pid);
    size_t count = 0;
    pid_t example = 0;
    vector_each(pid, &known) {
        bool is_running = !tracee_is_ending(process_live_thread(*pid));
        example = is_running ? *pid : example;
        count += is_running;
    }
    char name[sizeof((struct subject){0}).name];
    tracee_name(example, name);
    if (count)
        supervisor_say(supervisor, MESSAGE_WARNING,
                       "the command has left %zu process%s running, such as %d (%s), whose later hits are "
                       "not seen; keep "
                       "it in the foreground, or attach with -x",
                       count, count == 1 ? "" : "es", example, name);
    arena_free(&arena);
}

/* The targets go first, since all else can take long. */
static void finish(struct supervisor *supervisor)
{
    if (supervisor->watcher && supervisor->has_ended)
        watcher_catch_up(supervisor->watcher);
    if (supervisor->options->command && supervisor->has_ended)
        report_survivors(supervisor);
    if (supervisor->is_tracing)
        detach_all(supervisor);
    supervisor->is_finishing = true;
    pauses_review(supervisor);
    /* A script that exits in `begin` leaves the command to run by itself. */
    open_gate(supervisor);
    if (supervisor->watcher)
        watcher_catch_up(supervisor->watcher);
    if (supervisor->memory && !supervisor->options->processes.count)
        unmatched_explain(supervisor);
    process_probes_report(supervisor);
    outbox_send(supervisor);
    /* The controller may not wait for the rest, and its reader should not either. */
    int null = open("/dev/null", O_WRONLY);
    if (null >= 0)
        dup2(null, STDERR_FILENO);
    if (supervisor->uprobes)
        supervisor->uprobes->finish(supervisor->uprobes->owner);
    await_maps(supervisor, true);
    pass_on_warning(supervisor);
    supervisor_tell(supervisor, MESSAGE_DONE, supervisor->offer != NULL, "");
    outbox_flush(supervisor);
}

static void drain_descriptor(int descriptor)
{
    struct signalfd_siginfo ignored;
    while (read(descriptor, &ignored, sizeof ignored) > 0)
        continue;
}

enum {
    SOURCE_CHANNEL,
    SOURCE_CHILDREN,
    SOURCE_PLANNER,
    SOURCE_WATCHER,
    SOURCE_SUCCESSOR,
    SOURCE_FINDER,
    SOURCE_PROCESSES, /* one for each -x, until it ends */
};

/* Returns whether any process of -x is left. */
static bool note_ends(struct pollfd *processes, size_t count)
{
    bool any = false;
    for (struct pollfd *process = processes; process < processes + count; process++) {
        if (process->revents)
            file_close(&process->fd);
        any |= process->fd >= 0;
    }
    return any;
}

/* Returns when the targets have ended or the controller has no more need of them. */
static void follow(struct supervisor *supervisor, int children)
{
    /* A selection has no last process. */
    const pid_list *processes =
        run_selects(supervisor->options) ? &(pid_list){0} : &supervisor->options->processes;
    struct pollfd *sources = arena_array(NULL, struct pollfd, SOURCE_PROCESSES + processes->count);
    sources[SOURCE_CHILDREN] = (struct pollfd){children, POLLIN, 0};
    sources[SOURCE_PLANNER] =
        (struct pollfd){supervisor->planner ? planner_descriptor(supervisor->planner) : -1, POLLIN, 0};
    sources[SOURCE_WATCHER] =
        (struct pollfd){supervisor->watcher ? watcher_descriptor(supervisor->watcher) : -1, POLLIN, 0};
    for (size_t i = 0; i < processes->count; i++)
        sources[SOURCE_PROCESSES + i] =
            (struct pollfd){(int)syscall(SYS_pidfd_open, processes->items[i], 0), POLLIN, 0};
    while (!supervisor->is_dismissed) {
        open_gate(supervisor);
        bool is_busy = events_handle(supervisor);
        bool has_only_descendants = processes->count &&
                                    !note_ends(sources + SOURCE_PROCESSES, processes->count) &&
                                    !supervisor->tasks.count;
        if (has_only_descendants && supervisor->is_released && !following_has_processes(supervisor))
            supervisor_command_ended(supervisor, 0);
        if (supervisor->has_ended || supervisor->is_dismissed)
            break;
        pass_on_warning(supervisor);
        selecting_report(supervisor);
        outbox_send(supervisor);
        int64_t patience = waits_review(supervisor);
        if (has_only_descendants && patience > DESCENDANT_POLL)
            patience = DESCENDANT_POLL;
        int64_t next_review = plans_review(supervisor);
        patience = next_review < patience ? next_review : patience;
        int64_t next_timeout = events_expire(supervisor);
        carriers_hand_over(supervisor);
        callees_arm_supplements(supervisor);
        users_review(supervisor);
        int64_t next_look = following_serve_call_sites(supervisor);
        patience = next_look < patience ? next_look : patience;
        int64_t next_resumption = pauses_review(supervisor);
        patience = next_resumption < patience ? next_resumption : patience;
        int64_t next_poll = requests_serve(supervisor);
        patience = next_timeout < patience ? next_timeout : patience;
        patience = next_poll < patience ? next_poll : patience;
        struct timespec span = clock_span(is_busy ? 0 : patience);
        bool has_mail = supervisor->outbox.count;
        sources[SOURCE_CHANNEL] =
            (struct pollfd){supervisor->channel, has_mail ? POLLIN | POLLOUT : POLLIN, 0};
        const struct succession *succession =
            supervisor->is_released ? supervisor->options->succession : NULL;
        sources[SOURCE_SUCCESSOR] = (struct pollfd){succession ? succession->socket : -1, POLLIN, 0};
        bool takes_newcomers = supervisor->finder && supervisor->is_released;
        sources[SOURCE_FINDER] =
            (struct pollfd){takes_newcomers ? finder_descriptor(supervisor->finder) : -1, POLLIN, 0};
        ppoll(sources, SOURCE_PROCESSES + processes->count, &span, NULL);
        if (sources[SOURCE_CHANNEL].revents & ~POLLOUT)
            take_message(supervisor);
        if (sources[SOURCE_PLANNER].revents) {
            modules_take_plans(supervisor);
            attach_late_files(supervisor);
        }
        if (sources[SOURCE_WATCHER].revents)
            following_take_news(supervisor);
        if (sources[SOURCE_CHILDREN].revents)
            drain_descriptor(children);
        if (sources[SOURCE_SUCCESSOR].revents)
            succession_take_offer(supervisor);
        if (sources[SOURCE_FINDER].revents && !supervisor->is_dismissed)
            selecting_take_news(supervisor);
    }
    following_take_last_news(supervisor);
    for (size_t i = 0; i < processes->count; i++)
        file_close(&sources[SOURCE_PROCESSES + i].fd);
    free(sources);
}

/* `problem` is empty unless the run has failed already. */
static void supervise(struct supervisor *supervisor, int children, struct problem *problem)
{
    const struct run_options *options = supervisor->options;
    bool ok = !*problem->text;
    if (ok && supervisor->memory)
        ok = prepare_to_follow(supervisor, problem) ? start_tracing(supervisor, problem) : !*problem->text;
    succession_release_rest(supervisor);
    if (ok && selecting_start(supervisor, problem)) {
        if (supervisor->memory && options->processes.count)
            unmatched_explain(supervisor);
        supervisor_tell(supervisor, MESSAGE_STARTED,
                        options->command           ? supervisor->launch.pid
                        : options->processes.count ? *options->processes.items
                                                   : NO_TARGET_YET,
                        "");
        follow(supervisor, children);
    } else {
        supervisor_tell(supervisor, MESSAGE_ERROR, 0, problem->text);
    }
    finish(supervisor);
}

void supervisor_main(const struct bundle *bundle, const struct run_options *options,
                     const struct following *following, const struct region *region, int channel)
{
    static struct supervisor supervisor;
    struct problem problem = {""};
    supervisor = (struct supervisor){.bundle = bundle,
                                     .options = options,
                                     .memory = following ? following->memory : NULL,
                                     .region = region,
                                     .uprobes = following ? following->uprobes : NULL,
                                     .channel = channel,
                                     .controller = getppid(),
                                     .launch.gate = -1};
    if (bundle->runtime != RUNTIME_USER)
        inject_announce_in(&region->header->unseen_thread);
    /* First of all, so that the command inherits what tscript was given, and nothing of the supervisor's. */
    if (!options->command ||
        launch_command(options->command, &region->header->unseen_thread, &supervisor.launch, &problem))
        problem.text[0] = '\0';
    /* The command stays in tscript's group, and a stop or a kill of that does not reach the supervisor. */
    setsid();
    int children = step_back(options->output);
    supervise(&supervisor, children, &problem);
    while (succession_begin(&supervisor))
        supervise(&supervisor, children, &(struct problem){""});
    _exit(EXIT_SUCCESS);
}
