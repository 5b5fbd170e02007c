#include "tools/record/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/region.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/live/processes.h"
#include "tools/tracef/announce.h"

struct child {
    pid_t pid;
    pid_t program; /* 0 for the kernel's */
};

struct recorder {
    struct store store;
    const struct recording *recording;
    struct live_source *kernel, *user;
    struct tally *tally; /* shared with the children */
    int signals, listener;
    sigset_t old_mask;
    VECTOR(struct child) children;
};

/* Passes everything on, and tells of the first tick. */
struct announcing_sink {
    struct sink sink;
    struct sink *writer;
    int ready;
};

static bool pass_event(struct sink *sink, const struct event *event)
{
    struct sink *writer = ((struct announcing_sink *)sink)->writer;
    return writer->event(writer, event);
}

static void pass_loss(struct sink *sink, uint64_t count)
{
    struct sink *writer = ((struct announcing_sink *)sink)->writer;
    writer->loss(writer, count);
}

static bool pass_tick(struct sink *sink)
{
    struct announcing_sink *announcing = (struct announcing_sink *)sink;
    bool ok = announcing->writer->tick(announcing->writer);
    if (ok && announcing->ready >= 0)
        send(announcing->ready, &(char){ANNOUNCE_ACCEPTED}, 1, MSG_NOSIGNAL);
    file_close(&announcing->ready);
    return ok;
}

bool record_into(struct live_source *live, const char *const folders[DOMAINS], int ready,
                 struct ctf_totals *totals)
{
    struct problem problem;
    struct announcing_sink announcing = {
        {pass_event, pass_loss, pass_tick}, ctf_writer_open(&live->source, folders), ready};
    bool has_run =
        live->source.play(&live->source, ready < 0 ? announcing.writer : &announcing.sink, &problem);
    if (!has_run && problem.text[0])
        report_error("%s", problem.text);
    bool is_whole = ctf_writer_close(announcing.writer, totals, &problem);
    if (!is_whole)
        report_error("%s", problem.text);
    return has_run && is_whole;
}

static const char *trace_folder(const struct recorder *recorder, pid_t program)
{
    struct arena *arena = recorder->store.arena;
    const char *folder = arena_printf(arena, "%s/kernel", recorder->recording->output);
    struct process_status status;
    if (program && process_status_of(program, &status)) {
        for (char *slash; (slash = strpbrk(status.name, "/."));)
            *slash = '_';
        folder = arena_printf(arena, "%s/ust/pid/%s-%d", recorder->recording->output, status.name, program);
    }
    const char *unused = folder;
    for (int number = 2; access(unused, F_OK) == 0; number++)
        unused = arena_printf(arena, "%s-%d", folder, number);
    return unused;
}

static _Noreturn void be_child(struct recorder *recorder, pid_t program, int ready, bool is_announced)
{
    char version = ANNOUNCE_VERSION;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &recorder->old_mask, NULL);
    file_close(&recorder->listener);
    file_close(&recorder->signals);
    if (is_announced && (read(ready, &version, 1) != 1 || version != ANNOUNCE_VERSION))
        _exit(EXIT_FAILURE);
    struct live_source *live = program ? recorder->user : recorder->kernel;
    if (program)
        vector_push(recorder->store.arena, &live->run.processes, program);
    /* One that has asked to be recorded is treated like a command of -c. */
    live->run.on_full = is_announced ? ON_FULL_WAIT : ON_FULL_DEFAULT;
    const char *folder = trace_folder(recorder, program);
    struct ctf_totals totals;
    bool ok = record_into(live, (const char *[DOMAINS]){folder, folder}, ready, &totals);
    FETCH_AND_ADD(recorder->tally->programs, program && live->source.target);
    FETCH_AND_ADD(recorder->tally->written, totals.written);
    FETCH_AND_ADD(recorder->tally->dumped, live->dump_count);
    FETCH_AND_ADD(recorder->tally->lost, totals.lost);
    FETCH_AND_ADD(recorder->tally->failures, !ok);
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Closes `ready`. */
static void add_child(struct recorder *recorder, pid_t program, int ready, bool is_announced)
{
    pid_t pid = fork();
    if (pid == 0)
        be_child(recorder, program, ready, is_announced);
    if (pid < 0)
        report_error("cannot start a process: %s", strerror(errno));
    else
        vector_push(NULL, &recorder->children, (struct child){pid, program});
    file_close(&ready);
}

static bool add_child_and_wait(struct recorder *recorder, pid_t program)
{
    int ends[2];
    char byte;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    add_child(recorder, program, ends[1], false);
    bool ok = TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1;
    close(ends[0]);
    return ok;
}

pid_list recorder_find_programs(const struct store *store, struct arena *arena)
{
    char badge[ANNOUNCE_BADGE_BYTES];
    tscript_badge(store->folder, badge);
    const char *mapping = arena_printf(arena, "/memfd:%s (deleted)", badge);
    pid_list all = pid_list_of_folder(arena, "/proc");
    pid_list found = {0};
    struct process_status status;
    vector_each(pid, &all) {
        char *maps = process_status_of(*pid, &status) && status.user == geteuid() && status.has_memory
                         ? file_read_text(NULL, arena_printf(arena, "/proc/%d/maps", *pid))
                         : NULL;
        if (maps && strstr(maps, mapping))
            vector_push(arena, &found, *pid);
        free(maps);
    }
    return found;
}

static bool is_free(const struct recorder *recorder, pid_t program)
{
    struct process_status status;
    vector_each(child, &recorder->children)
        if (child->program == program)
            return false;
    return process_status_of(program, &status) &&
           (!status.tracer || !process_descends_from(status.tracer, getpid()));
}

/* Takes those that were running before the recording. Their descendants come with them. */
static void adopt_programs(struct recorder *recorder)
{
    struct arena arena = {0};
    pid_list programs = recorder_find_programs(&recorder->store, &arena);
    vector_each(program, &programs) {
        bool has_ancestor = false;
        vector_each(other, &programs)
            has_ancestor |= other != program && process_descends_from(*program, *other);
        if (!has_ancestor && is_free(recorder, *program))
            add_child_and_wait(recorder, *program);
    }
    arena_free(&arena);
}

static void greet(struct recorder *recorder)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    int connection = accept4(recorder->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0 && getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
        peer.uid == geteuid() && peer.pid > 0 && is_free(recorder, peer.pid))
        add_child(recorder, peer.pid, connection, true);
    else
        file_close(&connection);
}

/* False if no child was there to collect. */
static bool collect_child(struct recorder *recorder, int options)
{
    int status;
    pid_t pid = waitpid(-1, &status, options);
    vector_each(child, &recorder->children) {
        if (child->pid != pid)
            continue;
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM) {
            report_error("a process of the recorder was killed by signal %d", WTERMSIG(status));
            FETCH_AND_ADD(recorder->tally->failures, 1);
        }
        *child = recorder->children.items[--recorder->children.count];
        break;
    }
    return pid > 0;
}

static void serve(struct recorder *recorder)
{
    for (;;) {
        struct pollfd waits[] = {{recorder->signals, POLLIN, 0}, {recorder->listener, POLLIN, 0}};
        struct signalfd_siginfo signal;
        poll(waits, COUNT_OF(waits), -1);
        if (waits[0].revents && read(recorder->signals, &signal, sizeof signal) == sizeof signal &&
            signal.ssi_signo != SIGCHLD)
            return;
        if (waits[1].revents)
            greet(recorder);
        while (collect_child(recorder, WNOHANG))
            continue;
    }
}

static bool listen_for_programs(struct recorder *recorder)
{
    const char *name = arena_printf(recorder->store.arena, "%s" ANNOUNCE_SUFFIX, recorder->recording->name);
    int folder = open(recorder->store.folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = tscript_socket_address(folder, name);
    unlink(address.sun_path);
    recorder->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = recorder->listener >= 0 &&
              bind(recorder->listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
              listen(recorder->listener, SOMAXCONN) == 0;
    if (!ok)
        report_error("cannot listen in '%s': %s", recorder->store.folder, strerror(errno));
    file_close(&folder);
    return ok;
}

/* The descriptor stays open, as closing it would unlock the file. */
static bool hold_tally(struct recorder *recorder)
{
    struct tally tally = store_tally(&recorder->store, recorder->recording->name);
    const char *path = store_path(&recorder->store, recorder->recording->name, ".tally");
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    tally.starts++;
    tally.is_running = true;
    tally.failures = 0;
    if (descriptor >= 0 && fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 &&
        file_write_descriptor(descriptor, &tally, sizeof tally) &&
        (recorder->tally = mmap(NULL, sizeof tally, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)) !=
            MAP_FAILED)
        return true;
    report_error("cannot use '%s': %s", path, strerror(errno));
    return false;
}

/* Leaves the terminal and every descriptor of the command's behind. Returns what `ready` has become. */
static int detach(int log, int ready)
{
    int moved = STDERR_FILENO + 1;
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null < 0 || chdir("/") != 0) {
        report_error("cannot start the recorder: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
    setsid();
    dup2(null, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    dup2(ready, moved);
    closefrom(moved + 1);
    return moved;
}

static _Noreturn void be_recorder(struct recorder *recorder, const pid_list *processes, int ready)
{
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGTERM);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &recorder->old_mask);
    recorder->signals = signalfd(-1, &watched, SFD_CLOEXEC);
    if (!hold_tally(recorder))
        _exit(EXIT_FAILURE);
    bool ok = (!recorder->kernel || add_child_and_wait(recorder, 0)) &&
              (!recorder->user || listen_for_programs(recorder));
    vector_each(process, processes)
        ok = ok && add_child_and_wait(recorder, *process);
    if (ok && recorder->user)
        adopt_programs(recorder);
    if (ok) {
        send(ready, "", 1, MSG_NOSIGNAL);
        file_close(&ready);
        serve(recorder);
    }
    unlink(store_path(&recorder->store, recorder->recording->name, ANNOUNCE_SUFFIX));
    file_close(&recorder->listener);
    vector_each(child, &recorder->children)
        kill(child->pid, SIGTERM);
    while (recorder->children.count && collect_child(recorder, 0))
        continue;
    recorder->tally->starts -= !ok;
    recorder->tally->is_running = false;
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool recorder_start(const struct store *store, const struct recording *recording, struct live_source *kernel,
                    struct live_source *user, const pid_list *processes, struct problem *problem)
{
    struct recorder recorder = {
        .store = *store, .recording = recording, .kernel = kernel, .user = user, .listener = -1};
    int log =
        open(store_path(store, recording->name, ".log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int ends[2] = {-1, -1};
    fflush(NULL);
    pid_t pid = log >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0)
        be_recorder(&recorder, processes, detach(log, ends[1]));
    problem->text[0] = '\0';
    if (pid < 0)
        problem_describe(problem, "cannot start the recorder: %s", strerror(errno));
    file_close(&log);
    file_close(&ends[1]);
    char byte;
    progress_begin("starting the recorder");
    bool ok = pid > 0 && TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1;
    progress_end();
    file_close(&ends[0]);
    return ok;
}

void recorder_stop(const struct store *store, const char *name)
{
    pid_t pid = store_recorder(store, name);
    int descriptor = pid > 0 && kill(pid, SIGTERM) == 0
                         ? open(store_path(store, name, ".tally"), O_RDONLY | O_CLOEXEC)
                         : -1;
    progress_begin("stopping the recorder");
    if (descriptor >= 0)
        TEMP_FAILURE_RETRY(fcntl(descriptor, F_SETLKW, &(struct flock){.l_type = F_RDLCK}));
    progress_end();
    file_close(&descriptor);
}

void recorder_show_log(const struct store *store, const char *name)
{
    const char *path = store_path(store, name, ".log");
    const char *text = file_read_text(store->arena, path);
    fflush(stdout);
    if (text && *text && truncate(path, 0) == 0)
        fputs(text, stderr);
}
