#include "runtime/control/metrics/own.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/control/metrics/exposition.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/page.h"
#include "support/version.h"

static void add_single(struct buffer *out, const char *name, enum metric_kind kind, const char *help,
                       uint64_t value)
{
    exposition_add_heading(out, name, kind, help);
    buffer_printf(out, "%s %" PRIu64 "\n", name, value);
}

static void add_losses(const struct session *session, struct buffer *out)
{
    exposition_add_heading(out, "tscript_skipped_hits_total", METRIC_COUNTER,
                           "Hits whose handler did not run, or not to its end.");
    for (enum loss loss = 0; loss < LOSS_KINDS; loss++)
        if (summary_skip_name(loss))
            buffer_printf(out, "tscript_skipped_hits_total{reason=\"%s\"} %" PRIu64 "\n",
                          summary_skip_name(loss), regions_losses(session, loss));
    add_single(out, "tscript_lost_records_total", METRIC_COUNTER,
               "Records of output that did not fit in their buffer.", regions_losses(session, LOSS_RECORD));
    add_single(out, "tscript_failed_reads_total", METRIC_COUNTER,
               "Reads in the kernel of valid pages that were not in memory.",
               regions_losses(session, LOSS_PAGE));
    add_single(out, "tscript_errors_total", METRIC_COUNTER,
               "Errors in handlers that the script did not catch.", regions_errors(session));
}

static void add_resident(struct buffer *out, const char *role, pid_t pid)
{
    struct arena arena = {0};
    const char *sizes = pid > 0 ? file_read_text(&arena, arena_printf(&arena, "/proc/%d/statm", pid)) : NULL;
    const char *resident = sizes ? strchr(sizes, ' ') : NULL;
    if (resident)
        buffer_printf(out, "tscript_resident_memory_bytes{process=\"%s\"} %" PRIu64 "\n", role,
                      (uint64_t)strtoull(resident, NULL, 10) * page_size());
    arena_free(&arena);
}

static void add_memory(const struct session *session, struct buffer *out)
{
    uint64_t used = regions_most_used(session);
    add_single(out, "tscript_script_memory_bytes", METRIC_GAUGE, "Memory that the script's data has taken.",
               used < session->region.size ? used : session->region.size);
    add_single(out, "tscript_script_memory_limit_bytes", METRIC_GAUGE,
               "Memory that the script's data may take, as --memory sets it.", session->region.size);
    exposition_add_heading(out, "tscript_resident_memory_bytes", METRIC_GAUGE,
                           "Resident memory of tscript's processes.");
    add_resident(out, "controller", getpid());
    add_resident(out, "supervisor", session->target.supervisor);
}

static uint64_t count_unmatched(const struct session *session)
{
    uint64_t count = 0;
    for (size_t i = 0; session->target.is_traced && i < session->bundle->probes.count; i++)
        count += bundle_is_unmatched(session->bundle, session->target.matched, i);
    return count;
}

void own_metrics_write(const struct session *session, int64_t start, struct buffer *out)
{
    add_losses(session, out);
    add_memory(session, out);
    add_single(out, "tscript_unmatched_probes", METRIC_GAUGE,
               "Probes in programs that have matched nothing so far.", count_unmatched(session));
    if (run_selects(session->options) && session->target.is_traced)
        add_single(out, "tscript_probed_processes", METRIC_GAUGE,
                   "Targets whose programs have probes in them now.", session->target.probed_count);
    add_single(out, "tscript_start_time_seconds", METRIC_GAUGE, "When the run began, since 1970.",
               (uint64_t)(start / SECOND));
    exposition_add_heading(out, "tscript_build_info", METRIC_INFO, "The version, and where handlers run.");
    buffer_printf(out, "tscript_build_info{version=\"%s\",runtime=\"%s\"} 1\n", TSCRIPT_VERSION,
                  runtime_name((enum runtime_kind)session->bundle->runtime));
}
