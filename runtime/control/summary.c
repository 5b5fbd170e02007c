/* What the user must hear at the end: every hit or record that was missed, and every probe that found
 * nothing. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/control/session.h"
#include "runtime/maps/user_maps.h"
#include "support/report.h"
#include "support/system/file.h"

static const struct {
    const char *name, *text;
} SKIP_REASONS[LOSS_KINDS] = {
    [LOSS_REENTRY] = {"reentry", "came while another handler was running in the same thread or CPU"},
    [LOSS_LOCK] = {"lock", "waited too long for a global that another handler was using"},
    [LOSS_KILLED] = {"killed", "may be incomplete, because their thread ended inside the handler"},
    [LOSS_KERNEL] = {"kernel", "were dropped by the kernel, because they came inside another probe"},
    [LOSS_TAIL_CALL] = {"tail_call",
                        "were returns after a tail call that could not be followed, or not in time"},
    [LOSS_ENTRY_ROOM] = {"entry_memory",
                         "were returns, if those came, of calls for which there was no room; raise --memory"},
    [LOSS_ENTRY_UNCLEAR] = {"entry_unclear",
                            "were returns whose @entry could not be told from that of another call"},
    [LOSS_NO_BLOCK] = {"unknown_thread", "came from threads that the agent could not tell from others"},
    [LOSS_UNMAPPED] = {"unmapped", "came from a process that could not map more of the script's memory"},
    [LOSS_BARRED] = {"privacy",
                     "came from root's processes, whose data another user's could read; use --runtime=bpf"},
    [LOSS_VISIT] = {"late_sample",
                    "were samples that came due while tscript was reading files, or had no CPU"},
    [LOSS_NO_WORKER] = {"thread_memory", "came from threads for which there was no memory; raise --memory"},
};

const char *summary_skip_name(enum loss loss)
{
    return SKIP_REASONS[loss].name;
}

uint64_t summary_skipped(const struct session *session)
{
    uint64_t total = 0;
    for (enum loss loss = 0; loss < LOSS_KINDS; loss++)
        total += SKIP_REASONS[loss].text ? regions_losses(session, loss) : 0;
    return total;
}

static const char *remedy_for_lost_output(const struct session *session)
{
    const struct run_options *options = session->options;
    struct stat status;
    bool can_wait = session->bundle->runtime == RUNTIME_USER && !session->region.header->wait_when_full;
    if (options->tap)
        return "take fewer events";
    if (options->output == STDOUT_FILENO && !(fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode)))
        return "print less, or write to a file with -o";
    return can_wait ? "print less, or let the target wait with --on-full=wait"
                    : "print less, or add the hits up in an array and print that from a timer";
}

static bool report_losses(const struct session *session)
{
    for (enum loss loss = 0; loss < LOSS_KINDS; loss++)
        if (SKIP_REASONS[loss].text && regions_losses(session, loss))
            report_warning("skipped hits: %" PRIu64 " %s", regions_losses(session, loss),
                           SKIP_REASONS[loss].text);
    uint64_t lost = regions_losses(session, LOSS_RECORD);
    if (lost)
        report_warning("lost output: %" PRIu64 " records did not fit in their buffer; %s", lost,
                       remedy_for_lost_output(session));
    /* The script behind a tap is a tool's, which reads again when the page is in. */
    uint64_t unread = session->options->tap ? 0 : regions_losses(session, LOSS_PAGE);
    if (unread)
        report_warning("failed reads: %" PRIu64
                       " were of valid pages that were not in memory, for which a handler "
                       "in the kernel cannot wait; read a call's arguments in its .return probe",
                       unread);
    bool is_truncated = false;
    vector_each(region, &session->regions)
        is_truncated |= LOAD_ACQUIRE((*region)->header->truncated) != 0;
    if (is_truncated)
        report_warning("a string was cut at %" PRIu64 " bytes%s", session->bundle->string_limit,
                       session->options->tap ? "" : "; -DMAXSTRINGLEN=N raises the limit");
    uint64_t errors = regions_errors(session);
    if (errors && session->options->hides_errors)
        report_warning("%" PRIu64 " errors in handlers were suppressed", errors);
    if (!session->bundle->skip_limit || summary_skipped(session) <= session->bundle->skip_limit)
        return !errors || session->options->hides_errors;
    report_error("more than MAXSKIPPED (%" PRIu64 ") hits were skipped", session->bundle->skip_limit);
    return false;
}

/* The supervisor also lists, in words, the files that it could not open. Those may have had the marker. */
static void list_searched_files(struct session *session)
{
    text_list searched = {0};
    text_list unopened = {0};
    vector_each(file, &session->target.files)
        vector_push(&session->arena, **file == '/' ? &searched : &unopened, *file);
    if (unopened.count)
        report_line("hint: the target's files were searched, but %s",
                    text_list_join(&session->arena, &unopened, ", and "));
    if (session->target.verbose)
        report_note("these files were searched: %s", text_list_join(&session->arena, &searched, ", "));
}

/* A recording's script runs in every program, and a probe that names a file is meant for those that have it.
 */
static bool is_for_others(const struct session *session, const struct bundle_probe *probe)
{
    const char *named = session->options->added_file ? attachment_program_file(&probe->attachment) : NULL;
    vector_each(file, &session->target.files)
        if (file_is_same(*file, named))
            return false;
    return named && *named;
}

/* Returns whether there were any. */
static bool list_unmatched(struct session *session, const char *severity)
{
    const struct target *target = &session->target;
    text_list remedies = {0};
    bool any = false;
    for (size_t i = 0; target->is_traced && i < session->bundle->probes.count; i++) {
        const struct bundle_probe *probe = &session->bundle->probes.items[i];
        if (!bundle_is_unmatched(session->bundle, target->matched, i) || is_for_others(session, probe))
            continue;
        const struct unmatched *why = &target->unmatched[i];
        report_line("%s: %s: probe %s matched nothing%s%s [no-match]",
                    session->bundle->locations.items[probe->location], severity, probe->point,
                    why->reason ? ": " : "", why->reason ? why->reason : "");
        if (why->remedy && !text_list_has(&remedies, why->remedy)) {
            report_line("hint: %s", why->remedy);
            vector_push(&session->arena, &remedies, why->remedy);
        }
        any = true;
    }
    if (any)
        list_searched_files(session);
    return any;
}

void summary_warn_unmatched(struct session *session)
{
    list_unmatched(session, "warning");
}

/* A command that is still running might yet have loaded the file. */
static bool report_unmatched(struct session *session)
{
    bool has_ended = session->target.has_ended;
    bool came_later = run_selects(session->options) && !session->options->processes.count;
    if (session->options->added_file || (came_later && session->target.files.count))
        summary_warn_unmatched(session);
    return !session->options->command || !list_unmatched(session, has_ended ? "error" : "warning") ||
           !has_ended;
}

static bool report_command(const struct session *session)
{
    const struct target *target = &session->target;
    if (!target->has_ended || target->status == 0)
        return true;
    const char *name = session->options->command->arguments[0];
    if (WIFEXITED(target->status))
        report_warning("'%s' exited with status %d", name, WEXITSTATUS(target->status));
    else
        report_warning("'%s' was killed by SIG%s", name,
                       sigabbrev_np(WTERMSIG(target->status)) ? sigabbrev_np(WTERMSIG(target->status))
                                                              : "RT");
    return false;
}

bool summary_report(struct session *session)
{
    const struct region *exposed = vector_last(&session->regions);
    if (LOAD_ACQUIRE(exposed->header->worker_count) != region_worker_count(exposed)) {
        report_error("a target has written over the script's data, so the results cannot be trusted");
        return false;
    }
    user_maps_report(session->bundle, regions_with_maps(session));
    bool ok = report_losses(session);
    ok &= session->target.has_failed ? false : report_unmatched(session);
    ok &= report_command(session);
    /* A reader that has seen enough, as `head` does, is no failure. */
    if (session->output.error && session->output.error != EPIPE) {
        report_error("cannot write the output: %s",
                     session->output.error == ETIMEDOUT
                         ? "nothing was reading it when the run was told to end"
                         : strerror(session->output.error));
        ok = false;
    }
    return ok;
}
