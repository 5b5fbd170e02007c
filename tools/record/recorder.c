#include "tools/record/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/proc/process_status.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/record/children.h"
#include "tools/record/compile.h"
#include "tools/tracef/announce.h"

/* A command sends one of these as a byte, and waits for the answer. */
enum command_kind {
    COMMAND_CHANGE,
    COMMAND_FLUSH,
    COMMAND_ROTATE,
};

struct answer {
    bool ok;
    char chunk[CHUNK_NAME_BYTES];
};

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
        if (maps && (strstr(maps, mapping) || lttng_is_own_program(*pid, maps)))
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
            children_add(recorder, *program);
    }
    arena_free(&arena);
}

static bool listen_at(const struct recorder *recorder, const char *suffix, int *listener)
{
    const char *name = arena_printf(recorder->store.arena, "%s%s", recorder->recording.name, suffix);
    int folder = open(recorder->store.folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = tscript_socket_address(folder, name);
    unlink(address.sun_path);
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = *listener >= 0 && bind(*listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
              listen(*listener, SOMAXCONN) == 0;
    if (!ok)
        report_error("cannot listen in '%s': %s", recorder->store.folder, strerror(errno));
    file_close(&folder);
    return ok;
}

/* Returns a connection from a process of this user's, or -1. */
static int accept_own(int listener, pid_t *pid)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0 &&
        (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()))
        file_close(&connection);
    *pid = peer.pid;
    return connection;
}

static void greet(struct recorder *recorder, pid_t program, int connection)
{
    if (connection >= 0 && program > 0 && is_free(recorder, program))
        children_add_announced(recorder, program, connection);
    else
        file_close(&connection);
}

static void take_announcement(struct recorder *recorder)
{
    pid_t program;
    int connection = accept_own(recorder->listener, &program);
    greet(recorder, program, connection);
}

struct recorder_as_host {
    struct lttng_host host;
    struct recorder *recorder;
};

static void greet_for_lttng(struct lttng_host *host, pid_t program, int connection)
{
    greet(((struct recorder_as_host *)host)->recorder, program, connection);
}

static void adopt_for_lttng(struct lttng_host *host)
{
    adopt_programs(((struct recorder_as_host *)host)->recorder);
}

static bool listen_for_programs(struct recorder *recorder)
{
    lttng_listener_open(&recorder->lttng, recorder->store.arena);
    return listen_at(recorder, ANNOUNCE_SUFFIX, &recorder->listener);
}

/* Programs stay followed while they have no events, so that they are there when they get some again. */
static bool change_domain(struct recorder *recorder, const struct recording *recording, enum domain domain,
                          struct problem *problem)
{
    struct live_source *old = recorder->sources[domain];
    struct live_source *fresh = NULL;
    if ((plan_has_domain(&recording->plan, domain) || (old && domain == DOMAIN_USER)) &&
        !(fresh = recording_compile(recorder->store.arena, recording, domain, problem)))
        return false;
    recorder->sources[domain] = fresh;
    if (old)
        events_close(&old->source);
    if (domain == DOMAIN_KERNEL || old || !fresh)
        return children_replace(recorder, domain);
    if (!listen_for_programs(recorder))
        return false;
    adopt_programs(recorder);
    return true;
}

/* A rule may name a program by a path from the command's folder. */
static bool change(struct recorder *recorder, pid_t command)
{
    struct recording recording;
    struct problem problem = {""};
    bool is_moved = chdir(arena_printf(recorder->store.arena, "/proc/%d/cwd", command)) == 0;
    bool ok = store_load(&recorder->store, recorder->recording.name, &recording, &problem);
    upkeep_hold_memory(recorder);
    recording = recording_in_effect(recorder->store.arena, &recording);
    for (enum domain domain = 0; ok && domain < DOMAINS; domain++)
        ok = !recording_differs(&recorder->recording, &recording, domain) ||
             change_domain(recorder, &recording, domain, &problem);
    if (ok)
        recorder->recording = recording;
    else if (*problem.text)
        report_error("%s", problem.text);
    if (is_moved && chdir("/") != 0)
        report_warning("the recorder cannot leave the command's folder: %s", strerror(errno));
    return ok;
}

/* The command holds the store's lock meanwhile. */
static void take_command(struct recorder *recorder)
{
    enum {
        PATIENCE_MILLISECONDS = 10000
    };
    pid_t command;
    uint8_t kind;
    int connection = accept_own(recorder->control, &command);
    if (connection < 0)
        return;
    struct answer answer = {.ok =
                                poll(&(struct pollfd){connection, POLLIN, 0}, 1, PATIENCE_MILLISECONDS) > 0 &&
                                read(connection, &kind, 1) == 1};
    if (answer.ok && kind == COMMAND_FLUSH)
        upkeep_flush(recorder);
    else if (answer.ok)
        answer.ok =
            kind == COMMAND_ROTATE ? upkeep_rotate(recorder, answer.chunk) : change(recorder, command);
    send(connection, &answer, sizeof answer, MSG_NOSIGNAL);
    close(connection);
}

static void serve(struct recorder *recorder)
{
    for (;;) {
        struct pollfd waits[] = {{recorder->signals, POLLIN, 0},
                                 {recorder->listener, POLLIN, 0},
                                 {recorder->control, POLLIN, 0},
                                 {recorder->lttng.events, POLLIN, 0}};
        struct signalfd_siginfo signal;
        poll(waits, COUNT_OF(waits), upkeep_turn(recorder));
        if (waits[0].revents && read(recorder->signals, &signal, sizeof signal) == sizeof signal &&
            signal.ssi_signo != SIGCHLD && signal.ssi_signo != REQUEST_SIGNAL)
            return;
        if (waits[1].revents)
            take_announcement(recorder);
        if (waits[3].revents)
            lttng_listener_serve(
                &recorder->lttng,
                &(struct recorder_as_host){{greet_for_lttng, adopt_for_lttng}, recorder}.host);
        while (children_collect(recorder, WNOHANG))
            continue;
        if (waits[2].revents)
            take_command(recorder);
    }
}

static bool hold_tally(struct recorder *recorder)
{
    struct problem problem;
    struct tally *tally = recorder->tally =
        store_map_tally(&recorder->store, recorder->recording.name, true, &problem);
    if (!tally) {
        report_error("%s", problem.text);
        return false;
    }
    tally->starts++;
    tally->is_running = true;
    tally->failures = 0;
    return true;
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
    sigaddset(&watched, REQUEST_SIGNAL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &recorder->old_mask);
    recorder->signals = signalfd(-1, &watched, SFD_CLOEXEC);
    /* A supervisor outlives the child that started it, and Yama lets only our descendants trace programs. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!hold_tally(recorder))
        _exit(EXIT_FAILURE);
    bool ok = upkeep_begin(recorder) && (!recorder->sources[DOMAIN_KERNEL] || children_add(recorder, 0)) &&
              (!recorder->sources[DOMAIN_USER] || listen_for_programs(recorder)) &&
              listen_at(recorder, CONTROL_SUFFIX, &recorder->control);
    vector_each(process, processes)
        ok = ok && children_add(recorder, *process);
    if (ok && recorder->sources[DOMAIN_USER])
        adopt_programs(recorder);
    if (ok) {
        send(ready, "", 1, MSG_NOSIGNAL);
        file_close(&ready);
        serve(recorder);
    }
    unlink(store_path(&recorder->store, recorder->recording.name, ANNOUNCE_SUFFIX));
    unlink(store_path(&recorder->store, recorder->recording.name, CONTROL_SUFFIX));
    file_close(&recorder->listener);
    lttng_listener_close(&recorder->lttng, true);
    vector_each(child, &recorder->children)
        kill(child->pid, SIGTERM);
    while (recorder->children.count && children_collect(recorder, 0))
        continue;
    upkeep_end(recorder);
    recorder->tally->starts -= !ok;
    recorder->tally->is_running = false;
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool recorder_start(const struct store *store, const struct recording *recording,
                    struct live_source *sources[DOMAINS], const pid_list *processes, struct problem *problem)
{
    struct recorder recorder = {.store = *store,
                                .recording = *recording,
                                .clock_offset = clock_steady_origin(),
                                .listener = -1,
                                .lttng.events = -1,
                                .control = -1};
    memcpy((void *)recorder.sources, (void *)sources, sizeof recorder.sources);
    int log =
        open(store_path(store, recording->name, ".log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int ends[2] = {-1, -1};
    fflush(NULL);
    pid_t pid = log >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    /* This process may become the command of -c, which must not find the recorder among its children. */
    if (pid == 0 && daemon(true, true) != 0) {
        report_error("cannot start the recorder: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
    if (pid == 0)
        be_recorder(&recorder, processes, detach(log, ends[1]));
    problem->text[0] = '\0';
    if (pid < 0)
        problem_describe(problem, "cannot start the recorder: %s", strerror(errno));
    else
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    file_close(&log);
    file_close(&ends[1]);
    char byte;
    progress_begin("starting the recorder");
    bool ok = pid > 0 && TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1;
    progress_end();
    file_close(&ends[0]);
    return ok;
}

/* False if the recorder does not answer. `what` is shown while it works. */
static bool ask(const struct store *store, const char *name, enum command_kind kind, const char *what,
                struct answer *answer)
{
    struct sockaddr_un address =
        tscript_socket_address(store->descriptor, arena_printf(store->arena, "%s" CONTROL_SUFFIX, name));
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    progress_begin(what);
    bool is_reached =
        connection >= 0 && connect(connection, (const struct sockaddr *)&address, sizeof address) == 0 &&
        send(connection, &(uint8_t){(uint8_t)kind}, 1, MSG_NOSIGNAL) == 1 &&
        TEMP_FAILURE_RETRY(recv(connection, answer, sizeof *answer, MSG_WAITALL)) == sizeof *answer;
    progress_end();
    file_close(&connection);
    return is_reached;
}

bool recorder_change(const struct store *store, const char *name, struct problem *problem)
{
    struct answer answer;
    bool is_reached = ask(store, name, COMMAND_CHANGE, "changing the recorder", &answer);
    return (is_reached && answer.ok) ||
           problem_set(problem, "%s; stop %s, change it, and start it again",
                       is_reached ? "the recorder could not make all of the change"
                                  : "the recorder does not answer",
                       name);
}

static bool has_no_answer(const char *name, struct problem *problem)
{
    return problem_set(problem, "the recorder does not answer; stop %s, and try again", name);
}

bool recorder_flush(const struct store *store, const char *name, struct problem *problem)
{
    struct answer answer;
    return (ask(store, name, COMMAND_FLUSH, "gathering the latest events", &answer) && answer.ok) ||
           has_no_answer(name, problem);
}

bool recorder_rotate(const struct store *store, const char *name, char chunk[CHUNK_NAME_BYTES],
                     struct problem *problem)
{
    struct answer answer;
    if (!ask(store, name, COMMAND_ROTATE, "rotating", &answer))
        return has_no_answer(name, problem);
    memcpy(chunk, answer.chunk, CHUNK_NAME_BYTES);
    return answer.ok || problem_set(problem, "the recorder could not archive all of the trace");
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
