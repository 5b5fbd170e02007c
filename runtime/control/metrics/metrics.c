#include "runtime/control/metrics/metrics.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/control/channels.h"
#include "runtime/control/metrics/exposition.h"
#include "runtime/control/metrics/globals.h"
#include "runtime/control/metrics/own.h"
#include "support/http/server.h"
#include "support/report.h"

/* However often clients ask, pages take a tenth of the controller's time at most. Those who ask during a
 * rest share the next page, so no answer is older than its request. */
#define SHORTEST_REST (50 * MILLISECOND)
#define LONGEST_REST (2 * SECOND)
enum {
    REST_PER_WORK = 9
};

static const struct http_page PAGE = {.path = "/metrics", .content_type = EXPOSITION_TYPE};

struct metrics {
    struct http_server *server;
    int64_t start; /* since 1970 */
    int64_t next_page;
    uint64_t *left_out; /* for each of the bundle's metrics */
    bool has_warned;
};

bool metrics_open(struct session *session, struct problem *problem)
{
    if (!session->options->listen)
        return true;
    struct http_server *server = http_open(session->options->listen, &PAGE, problem);
    if (!server)
        return false;
    const struct bundle *bundle = session->bundle;
    session->metrics = arena_new(&session->arena, struct metrics);
    *session->metrics =
        (struct metrics){.server = server,
                         .start = clock_wall(),
                         .left_out = arena_array(&session->arena, uint64_t, bundle->metrics.count + 1)};
    if (!bundle->metrics.count && !channels_have_metrics(bundle) && !session->options->quiet)
        report_warning(
            "only tscript's own metrics are served, as the script has no global that it writes and "
            "never reads");
    return true;
}

/* What `probe prometheus` gives, in whole lines. Returns how many of them had no room. */
static uint64_t add_probes_text(const struct session *session, struct buffer *out)
{
    size_t start = out->length;
    channels_add_metrics(session->channels, out);
    if (out->length > start && out->bytes[out->length - 1] != '\n')
        buffer_add_text(out, "\n");
    size_t end = start;
    uint64_t lines = 0;
    uint64_t left_out = 0;
    for (size_t at = start; at < out->length; at++) {
        if (out->bytes[at] != '\n')
            continue;
        if (++lines <= MOST_SERIES && at < MOST_PAGE_BYTES)
            end = at + 1;
        else
            left_out++;
    }
    out->length = end;
    return left_out;
}

static void add_left_out(const struct session *session, const char *name, uint64_t count, struct buffer *out)
{
    buffer_printf(out, "tscript_series_left_out{metric=\"%s\"} %" PRIu64 "\n", name, count);
    if (!count || session->metrics->has_warned)
        return;
    session->metrics->has_warned = true;
    report_warning("a scrape left out %" PRIu64 " series of %s; it has room for %" PRIu64 " in %" PRIu64
                   " MiB, so use fewer keys",
                   count, name, MOST_SERIES, MOST_PAGE_BYTES / MEBIBYTE);
}

static void write_page(struct session *session, struct buffer *out)
{
    const struct bundle *bundle = session->bundle;
    uint64_t *left_out = session->metrics->left_out;
    shards_merge(session);
    globals_write(session, out, left_out);
    uint64_t lines_left_out = add_probes_text(session, out);
    exposition_add_heading(out, "tscript_series_left_out", METRIC_GAUGE,
                           "Series that are missing from this scrape.");
    for (size_t i = 0; i < bundle->metrics.count; i++)
        add_left_out(session, bundle->metrics.items[i].name, left_out[i], out);
    if (channels_have_metrics(bundle))
        add_left_out(session, "probe prometheus", lines_left_out, out);
    own_metrics_write(session, session->metrics->start, out);
}

void metrics_start(const struct session *session)
{
    if (session->metrics)
        http_note_turn(session->metrics->server);
}

void metrics_serve(struct session *session)
{
    struct metrics *metrics = session->metrics;
    if (!metrics)
        return;
    http_note_turn(metrics->server);
    int64_t start = clock_now();
    if (start < metrics->next_page)
        return;
    http_request_list requests = http_take_requests(metrics->server);
    if (!requests.count)
        return;
    struct buffer page = {0};
    write_page(session, &page);
    /* After an error or exit(), a part of it may be missing. The clients then hear that the run has ended. */
    if (!LOAD_ACQUIRE(session->region.header->stop))
        http_answer(metrics->server, requests.items, requests.count, &page);
    buffer_free(&page);
    free(requests.items);
    int64_t rest = (clock_now() - start) * REST_PER_WORK;
    rest = rest < SHORTEST_REST ? SHORTEST_REST : rest;
    metrics->next_page = clock_now() + (rest < LONGEST_REST ? rest : LONGEST_REST);
}

void metrics_stop(const struct session *session)
{
    if (session->metrics)
        http_note_end(session->metrics->server);
}

void metrics_close(struct session *session)
{
    if (session->metrics)
        http_close(session->metrics->server);
    session->metrics = NULL;
}
