#include "runtime/control/target.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/follow/reporting/messages.h"
#include "runtime/follow/succession/offer.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"

#define STOP_PATIENCE (100 * MILLISECOND)

enum {
    MOST_FILES = 1024 /* to list as searched */
};

void target_init(struct target *target, struct arena *arena, const struct bundle *bundle,
                 const struct region *region)
{
    *target = (struct target){.arena = arena,
                              .bundle = bundle,
                              .region = region,
                              .channel = -1,
                              .matched = arena_array(arena, bool, bundle->probes.count),
                              .unmatched = arena_array(arena, struct unmatched, bundle->probes.count)};
}

static void await_answer(struct target *target)
{
    target->has_answered = false;
    while (!target->has_answered && !target->has_failed && target->channel >= 0 && !interrupt_has_come())
        if (interrupt_wait(target->channel, SECOND))
            target_receive(target);
}

static bool fork_supervisor(struct target *target, const struct run_options *options,
                            const struct following *following, const int ends[2])
{
    target->supervisor = fork();
    if (target->supervisor == 0) {
        close(ends[0]);
        supervisor_main(target->bundle, options, following, target->region, ends[1]);
    }
    return target->supervisor > 0;
}

/* The supervisor may have ended with its targets. The channel then closes, and there is nothing to undo. */
static bool offer_to_supervisor(struct target *target, const struct run_options *options,
                                const struct following *following, int channel)
{
    target->is_undone = true;
    return offer_send(options->succession->socket, target->bundle, following->memory, channel) ||
           errno == EPIPE || errno == ECONNRESET;
}

bool target_start(struct target *target, const struct run_options *options, const struct following *following,
                  struct problem *problem)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return problem_set(problem, "cannot create a socket: %s", strerror(errno));
    bool ok = run_is_successor(options) ? offer_to_supervisor(target, options, following, ends[1])
                                        : fork_supervisor(target, options, following, ends);
    file_close(&ends[1]);
    target->channel = ends[0];
    target->verbose = options->verbose;
    target->is_traced = following != NULL;
    if (!ok)
        return problem_set(problem, "cannot start the supervisor: %s", strerror(errno));

    progress_begin("preparing the target");
    await_answer(target);
    progress_end();
    problem->text[0] = '\0';
    return target->has_answered && !target->has_failed;
}

void target_catch_up(struct target *target)
{
    if (!target->is_traced || target->channel < 0)
        return;
    channel_send(target->channel, MESSAGE_BEGUN, 0, "");
    await_answer(target);
}

void target_release(struct target *target, bool traced)
{
    target->is_traced &= traced;
    if (target->channel >= 0)
        channel_send(target->channel, MESSAGE_RELEASE, target->is_traced, "");
}

void target_receive(struct target *target)
{
    struct message message;
    if (!channel_receive(target->channel, &message)) {
        file_close(&target->channel);
        if (!target->is_undone)
            report_error("the supervisor died; the target runs on, with its probes disabled");
        target->has_failed |= !target->is_undone;
        return;
    }
    switch (message.head.kind) {
    case MESSAGE_FILE:
        if (target->files.count < MOST_FILES && !text_list_has(&target->files, message.text))
            vector_push(target->arena, &target->files,
                        arena_text(target->arena, message.text, strlen(message.text)));
        break;
    case MESSAGE_PROCESS:
        if (target->on_process)
            target->on_process(target->owner, (size_t)message.head.number, &message.head.subject);
        break;
    case MESSAGE_PAUSED:
        if (message.head.number == target->pausing) {
            target->pause = message.head.pause;
            target->pausing = 0;
        }
        break;
    case MESSAGE_WAITING:
        channel_send(target->channel, MESSAGE_WAITING, message.head.number, "");
        break;
    case MESSAGE_STARTED:
        target->has_answered = true;
        target->is_undone = false;
        target->pid = target->pid ? target->pid : (pid_t)message.head.number;
        break;
    case MESSAGE_MATCHED:
        target->matched[message.head.number] = true;
        break;
    case MESSAGE_ABSENT:
        target->unmatched[message.head.number] =
            (struct unmatched){arena_text(target->arena, message.text, strlen(message.text)), NULL};
        break;
    case MESSAGE_REMEDY:
        target->unmatched[message.head.number].remedy =
            arena_text(target->arena, message.text, strlen(message.text));
        break;
    case MESSAGE_PROBED:
        target->probed_count = (uint64_t)message.head.number;
        break;
    case MESSAGE_NOTE:
        if (target->verbose)
            report_note("%s", message.text);
        break;
    case MESSAGE_WARNING:
        report_warning("%s", message.text);
        break;
    case MESSAGE_ERROR:
        report_error("%s", message.text);
        target->has_failed = true;
        break;
    case MESSAGE_ENDED:
        target->has_ended = true;
        target->status = (int)message.head.number;
        break;
    default:
        target->is_undone = true;
        target->supervisor = message.head.number ? 0 : target->supervisor;
    }
}

struct pause_report target_pause(struct target *target, pid_t tid)
{
    target->pause = (struct pause_report){.refusal = ETIMEDOUT};
    target->pausing = tid;
    if (target->channel >= 0)
        channel_send(target->channel, MESSAGE_PAUSE, tid, "");
    for (int64_t end = clock_now() + STOP_PATIENCE;
         target->pausing && target->channel >= 0 && !target_is_over(target) && clock_now() < end;)
        if (interrupt_wait(target->channel, end - clock_now()))
            target_receive(target);
    target->pausing = 0;
    return target->pause;
}

void target_resume(const struct target *target, pid_t tid)
{
    if (target->channel >= 0)
        channel_send(target->channel, MESSAGE_RESUME, tid, "");
}

bool target_is_over(const struct target *target)
{
    return target->has_ended || target->has_failed || target->is_undone;
}

void target_finish(struct target *target)
{
    target->on_process = NULL;
    if (target->channel >= 0)
        shutdown(target->channel, SHUT_WR);
    progress_begin("removing probes");
    while (target->channel >= 0 && interrupt_wait_briefly(target->channel))
        target_receive(target);
    progress_end();
    /* It finishes by itself, as it would if we were killed. */
    if (target->channel >= 0)
        file_close(&target->channel);
    else if (target->supervisor > 0)
        TEMP_FAILURE_RETRY(waitpid(target->supervisor, NULL, 0));
    target->supervisor = 0;
}
