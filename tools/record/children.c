#include "tools/record/children.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/order.h"
#include "support/printable.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/live/processes.h"
#include "tools/tracef/announce.h"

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

static const char *folder_for(const struct recorder *recorder, pid_t program)
{
    struct arena *arena = recorder->store.arena;
    struct process_status status = {0};
    if (!program)
        return arena_printf(arena, "%s/kernel", recorder->recording.output);
    process_status_of(program, &status);
    for (char *next = status.name; *next;) {
        size_t length = strchr("/.", *next) ? 0 : printable_length(next, strlen(next));
        if (!length)
            *next++ = '_';
        next += length;
    }
    return arena_printf(arena, "%s/ust/pid/%s-%d", recorder->recording.output, status.name, program);
}

static const char *unused_folder(struct arena *arena, const char *folder)
{
    const char *unused = folder;
    for (int number = 2; access(unused, F_OK) == 0; number++)
        unused = arena_printf(arena, "%s-%d", folder, number);
    return unused;
}

/* What only the new process needs. */
struct birth {
    int ready;
    struct succession succession;
    struct changeover *from_earlier;
};

static void leave_recorder(struct recorder *recorder)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &recorder->old_mask, NULL);
    file_close(&recorder->listener);
    file_close(&recorder->control);
    file_close(&recorder->signals);
    /* No disk is kept busy by the folder of the command that made a change. */
    if (chdir("/") != 0)
        report_warning("the recorder cannot leave the command's folder: %s", strerror(errno));
    vector_each(other, &recorder->children)
        file_close(&other->succession);
}

static _Noreturn void be_child(struct recorder *recorder, const struct child *child,
                               const struct birth *birth)
{
    char version = ANNOUNCE_VERSION;
    bool is_successor = birth->succession.is_successor;
    leave_recorder(recorder);
    if (child->is_announced && !is_successor &&
        (read(birth->ready, &version, 1) != 1 || version != ANNOUNCE_VERSION))
        _exit(EXIT_FAILURE);
    struct live_source *live = recorder->sources[child->program ? DOMAIN_USER : DOMAIN_KERNEL];
    if (child->program) {
        vector_push(recorder->store.arena, &live->run.processes, child->program);
        live->run.succession = &birth->succession;
    }
    live->from_earlier = birth->from_earlier;
    live->to_later = child->changeover;
    live->source.clock_offset = recorder->clock_offset;
    /* One that has asked to be recorded is treated like a command of -c. */
    live->run.on_full = child->is_announced ? ON_FULL_WAIT : ON_FULL_DEFAULT;
    const char *folder = unused_folder(recorder->store.arena, child->folder);
    struct ctf_totals totals;
    bool ok = record_into(live, (const char *[DOMAINS]){folder, folder}, birth->ready, &totals);
    /* One that never took over has cost no event. */
    ok |= (is_successor || birth->from_earlier) && !live->source.start;
    FETCH_AND_ADD(recorder->tally->programs, child->program && live->source.target);
    FETCH_AND_ADD(recorder->tally->written, totals.written);
    FETCH_AND_ADD(recorder->tally->dumped, live->dump_count);
    FETCH_AND_ADD(recorder->tally->lost, totals.lost);
    FETCH_AND_ADD(recorder->tally->failures, !ok);
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void release(struct child *child)
{
    file_close(&child->succession);
    changeover_free(child->changeover);
}

/* `earlier` is the child whose work it takes over, or NULL. Closes `ready`. */
static void start(struct recorder *recorder, struct child child, const struct child *earlier, int ready)
{
    int ends[2] = {-1, -1};
    bool ok;
    if (!child.program)
        ok = (child.changeover = changeover_create()) != NULL;
    else if (earlier)
        ok = (ends[0] = dup(earlier->succession)) >= 0;
    else
        ok = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    child.succession = ends[0];
    struct birth birth = {
        ready, {ends[!earlier], child.program && earlier}, earlier ? earlier->changeover : NULL};
    child.pid = ok ? fork() : -1;
    if (child.pid == 0)
        be_child(recorder, &child, &birth);
    if (child.pid > 0) {
        vector_push(NULL, &recorder->children, child);
    } else {
        report_error("cannot start a process: %s", strerror(errno));
        release(&child);
    }
    file_close(&ends[1]);
    file_close(&ready);
}

static bool start_and_wait(struct recorder *recorder, struct child child, const struct child *earlier)
{
    int ends[2];
    char byte;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    start(recorder, child, earlier, ends[1]);
    bool ok = TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1;
    close(ends[0]);
    return ok;
}

bool children_add(struct recorder *recorder, pid_t program)
{
    return start_and_wait(recorder,
                          (struct child){.program = program, .folder = folder_for(recorder, program)}, NULL);
}

void children_add_announced(struct recorder *recorder, pid_t program, int connection)
{
    start(recorder,
          (struct child){.program = program, .folder = folder_for(recorder, program), .is_announced = true},
          NULL, connection);
}

/* Its supervisor and the first child have the other end of the socket. */
static bool has_programs_left(const struct child *child)
{
    enum {
        LEAVING_MILLISECONDS = 2000
    };
    return poll(&(struct pollfd){.fd = child->succession, .events = POLLRDHUP}, 1, LEAVING_MILLISECONDS) == 0;
}

static bool replace(struct recorder *recorder, size_t index)
{
    struct child earlier = recorder->children.items[index];
    size_t count = recorder->children.count;
    if (!earlier.program && !recorder->sources[DOMAIN_KERNEL]) {
        /* Its end is collected later. */
        kill(earlier.pid, SIGTERM);
        waitid(P_PID, (id_t)earlier.pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    } else if (!start_and_wait(recorder, earlier, &earlier)) {
        if (recorder->children.count > count)
            vector_last(&recorder->children).is_replaced = true;
        return earlier.program && !has_programs_left(&earlier);
    } else if (!earlier.program && !changeover_await(earlier.changeover)) {
        report_warning("the kernel's recorder was slow to hand over, so events may be in two traces");
        kill(earlier.pid, SIGTERM);
    }
    recorder->children.items[index].is_replaced = true;
    return true;
}

bool children_replace(struct recorder *recorder, enum domain domain)
{
    bool ok = true;
    bool has_any = false;
    for (size_t i = 0, count = recorder->children.count; i < count; i++) {
        const struct child *child = &recorder->children.items[i];
        if (child->is_replaced || (child->program ? DOMAIN_USER : DOMAIN_KERNEL) != domain)
            continue;
        has_any = true;
        ok &= replace(recorder, i);
    }
    return domain == DOMAIN_KERNEL && !has_any && recorder->sources[domain] ? children_add(recorder, 0) : ok;
}

bool children_collect(struct recorder *recorder, int options)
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
        release(child);
        *child = recorder->children.items[--recorder->children.count];
        break;
    }
    return pid > 0;
}
