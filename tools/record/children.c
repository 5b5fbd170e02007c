#include "tools/record/children.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/order.h"
#include "support/printable.h"
#include "support/proc/process_status.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "tools/tracef/announce.h"

/* Says what fails. */
static bool play(struct live_source *live, struct sink *sink)
{
    struct problem problem;
    bool ok = live->source.play(&live->source, sink, &problem);
    if (!ok && problem.text[0])
        report_error("%s", problem.text);
    return ok;
}

bool record_into(struct live_source *live, const char *const folders[DOMAINS], struct ctf_totals *totals)
{
    struct problem problem;
    struct sink *writer = ctf_writer_open(&live->source, folders, (struct ctf_layout){.start = 0});
    bool has_run = play(live, writer);
    bool is_whole = ctf_writer_close(writer, totals, &problem);
    if (!is_whole)
        report_error("%s", problem.text);
    return has_run && is_whole;
}

static struct child child_for(pid_t program, bool is_announced)
{
    struct child child = {.program = program, .stem = "kernel", .is_announced = is_announced};
    struct process_status status = {0};
    if (!program)
        return child;
    process_status_of(program, &status);
    for (char *next = status.name; *next;) {
        size_t length = strchr("/.", *next) ? 0 : printable_length(next, strlen(next));
        if (!length)
            *next++ = '_';
        next += length;
    }
    snprintf(child.stem, sizeof child.stem, "ust/pid/%.16s-%d", status.name, program);
    return child;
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
    lttng_listener_close(&recorder->lttng, false);
    file_close(&recorder->control);
    file_close(&recorder->signals);
    file_close(&recorder->upkeep.requests);
    /* No disk is kept busy by the folder of the command that made a change. */
    if (chdir("/") != 0)
        report_warning("the recorder cannot leave the command's folder: %s", strerror(errno));
    vector_each(other, &recorder->children)
        file_close(&other->succession);
}

/* A program that has asked to be recorded is treated like a command of -c. Any other waits only for a flight
 * recorder, which no disk can hold up, and not for long. */
static void choose_waiting(const struct output_settings *settings, const struct child *child,
                           struct run_options *run)
{
    const struct channels *channels = &settings->channels[DOMAIN_USER];
    bool waits = channels->waits || (!channels->drops && (child->is_announced || settings->flight.is_on));
    run->on_full = waits ? ON_FULL_WAIT : ON_FULL_DROP;
    if (waits && (channels->waits || !child->is_announced))
        run->longest_wait = channels->waits ? (int64_t)channels->longest_wait * MICROSECOND : SECOND;
}

/* Somebody who runs a program under a debugger has not asked for it to be recorded, so that is no failure. */
static bool is_taken(pid_t program)
{
    struct process_status status;
    struct process_status tracer;
    if (!process_status_of(program, &status) || !status.tracer || !process_status_of(status.tracer, &tracer))
        return false;
    report_warning("'%s' (%d) was not recorded, as '%s' was tracing it", status.name, program, tracer.name);
    return true;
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
    if (child->is_announced && !is_successor && is_taken(child->program))
        _exit(EXIT_SUCCESS);
    struct live_source *live = recorder->sources[child->program ? DOMAIN_USER : DOMAIN_KERNEL];
    if (child->program) {
        vector_push(recorder->store.arena, &live->run.processes, child->program);
        live->run.succession = &birth->succession;
    }
    live->from_earlier = birth->from_earlier;
    live->to_later = child->changeover;
    live->source.clock_offset = recorder->clock_offset;
    if (child->program)
        choose_waiting(&recorder->recording.settings, child, &live->run);
    struct requester requester;
    if (requester_init(&requester, recorder->store.arena, &live->bundle, recorder->recording.name))
        live->addition_tap = &requester.tap;
    struct outlet outlet = {.store = &recorder->store,
                            .recording = &recorder->recording,
                            .source = &live->source,
                            .domain = child->program ? DOMAIN_USER : DOMAIN_KERNEL,
                            .stem = child->stem,
                            .mailbox = child->mailbox,
                            .tally = recorder->tally,
                            .ready = birth->ready};
    bool ok = outlet_open(&outlet);
    if (ok) {
        ok = play(live, &outlet.sink);
        ok &= outlet_close(&outlet);
    }
    requester_finish(&requester);
    /* One that never took over has cost no event. */
    ok |= (is_successor || birth->from_earlier) && !live->source.start;
    FETCH_AND_ADD(recorder->tally->programs, child->program && live->source.target);
    FETCH_AND_ADD(recorder->tally->written, outlet.totals.written);
    FETCH_AND_ADD(recorder->tally->dumped, live->dump_count);
    FETCH_AND_ADD(recorder->tally->lost, outlet.totals.lost);
    FETCH_AND_ADD(recorder->tally->failures, !ok);
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void release(struct child *child)
{
    file_close(&child->succession);
    changeover_free(child->changeover);
    if (child->mailbox != MAP_FAILED)
        munmap(child->mailbox, sizeof *child->mailbox);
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
    child.mailbox =
        mmap(NULL, sizeof *child.mailbox, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    child.pid = ok && child.mailbox != MAP_FAILED ? fork() : -1;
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
    return start_and_wait(recorder, child_for(program, false), NULL);
}

void children_add_announced(struct recorder *recorder, pid_t program, int connection)
{
    start(recorder, child_for(program, true), NULL, connection);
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
