#include "trace/relay/viewer.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "trace/ctf/reader.h"
#include "trace/ctf/view.h"
#include "trace/relay/array_room.h"
#include "trace/relay/records.h"

#define POLL_PERIOD (25 * MILLISECOND)
#define LISTING_PERIOD (400 * MILLISECOND)

static const char LIVE_SOURCE[] = "lttng-live";

struct session {
    const char *address;
    bool is_live;
};

typedef VECTOR(struct session) session_list;

/* The process has nothing else, and frees nothing as it ends. */
static struct {
    struct arena arena;
    struct relay_address address;
    const bt_plugin *plugin;
    const char *session; /* its address */
    bool is_attached;
    struct event_source *source; /* NULL for VIEWER_SENDS_TEXT */
    size_t types_sent;
    int64_t time_sent;
    int output;
    struct buffer records;
} viewer;

/* ---- Records ---- */

static void add_record(enum record_kind kind, const void *bytes, size_t size)
{
    size_t start = record_begin(&viewer.records, kind);
    buffer_append(&viewer.records, bytes, size);
    record_end(&viewer.records, start);
}

static void send_records(void)
{
    if (!viewer.records.length)
        add_record(RECORD_BEAT, "", 0);
    if (!file_write_descriptor(viewer.output, viewer.records.bytes, viewer.records.length))
        _exit(EXIT_FAILURE);
    viewer.records.length = 0;
}

static void add_news_of_trace(void)
{
    const struct event_source *source = viewer.source;
    if (viewer.types_sent == source->types.count && (viewer.time_sent || !source->clock_offset))
        return;
    size_t start = record_begin(&viewer.records, RECORD_TRACE);
    record_add_text(&viewer.records, source->host);
    record_add_text(&viewer.records, source->release);
    record_add_number(&viewer.records, source->clock_offset);
    while (viewer.types_sent < source->types.count)
        record_add_type(&viewer.records, source->types.items[viewer.types_sent++]);
    record_end(&viewer.records, start);
}

static bool on_event(struct sink *sink, const struct event *event)
{
    (void)sink;
    add_news_of_trace();
    size_t start = record_begin(&viewer.records, RECORD_EVENT);
    record_add_event(&viewer.records, event);
    record_end(&viewer.records, start);
    viewer.time_sent = event->time;
    return true;
}

static void on_loss(struct sink *sink, uint64_t count)
{
    (void)sink;
    add_record(RECORD_LOSS, &count, sizeof count);
}

static void add_events(void)
{
    ctf_deliver(viewer.source, &(struct sink){on_event, on_loss, NULL});
    add_news_of_trace();
    if (viewer.source->progress > viewer.time_sent) {
        viewer.time_sent = viewer.source->progress;
        add_record(RECORD_TIME, &viewer.time_sent, sizeof viewer.time_sent);
    }
}

static ssize_t write_text(void *kind, const char *bytes, size_t size)
{
    add_record(*(const enum record_kind *)kind, bytes, size);
    return (ssize_t)size;
}

static bool divert(FILE **stream, const enum record_kind *kind)
{
    *stream = fopencookie((void *)kind, "w", (cookie_io_functions_t){.write = write_text});
    return *stream && setvbuf(*stream, NULL, _IONBF, 0) == 0;
}

/* ---- The relay daemon ---- */

/* Describes the library's last error. Is always false. */
static bool failed(struct problem *problem)
{
    const char *cause = babeltrace_take_cause(&viewer.arena);
    const char *relay = viewer.address.relay;
    if (fnmatch("Cannot lookup hostname*", cause, 0) == 0)
        return problem_set(problem, "cannot reach a relay daemon at %s: no host has that name", relay);
    if (fnmatch("Connection failed: *", cause, 0) == 0)
        return problem_set(problem, "cannot reach a relay daemon at %s: %s", relay, strchr(cause, ':') + 2);
    if (fnmatch("*already a viewer*", cause, 0) == 0)
        return problem_set(problem, "%s has a viewer already, and a relay daemon allows only one",
                           viewer.session);
    if (!viewer.session)
        return problem_set(problem,
                           "what listens at %s does not answer as a relay daemon does; give the port of "
                           "lttng-relayd's --live-port",
                           relay);
    if (fnmatch("@(Remote side has closed|Error @(receiving from|sending to) Relay)*", cause, FNM_EXTMATCH) ==
        0)
        return problem_set(problem, "the relay daemon at %s has gone away", relay);
    if (fnmatch("*@(timestamp is less than|Cannot convert cycles)*", cause, FNM_EXTMATCH) == 0)
        return problem_set(
            problem,
            "cannot read %s any further: the relay daemon told of a stream only after its first "
            "events were due, as it may for a program with buffers of its own",
            viewer.session);
    return problem_set(problem, "cannot read %s: %s", viewer.session,
                       babeltrace_reword(&viewer.arena, cause));
}

static const char *text_in(const bt_value *map, const char *key)
{
    return bt.value_string_get(bt.value_map_borrow_entry_value_const(map, key));
}

/* Adds every session to `all`, and to `named` those that the address fits. False if the library fails. */
static bool list_sessions(struct arena *arena, text_list *all, session_list *named)
{
    const struct relay_address *address = &viewer.address;
    const char *base = arena_printf(arena, "net://%s", address->relay);
    const bt_component_class *kind = bt_component_class_source_as_component_class_const(
        bt.plugin_borrow_source_component_class_by_name_const(viewer.plugin, LIVE_SOURCE));
    bt_value *parameters = bt.value_map_create();
    bt_query_executor *query =
        kind && parameters && !bt.value_map_insert_string_entry(parameters, "url", base)
            ? bt.query_executor_create(kind, "sessions", parameters)
            : NULL;
    const bt_value *answer = NULL;
    bool ok = query && !bt.query_executor_query(query, &answer);
    for (uint64_t i = 0; ok && i < bt.value_array_get_length(answer); i++) {
        const bt_value *row = bt.value_array_borrow_element_by_index_const(answer, i);
        const char *target = text_in(row, "target-hostname");
        const char *name = text_in(row, "session-name");
        struct session session = {
            arena_printf(arena, "%s/host/%s/%s", base, target, name),
            bt.value_integer_unsigned_get(bt.value_map_borrow_entry_value_const(row, "timer-us")) > 0};
        if (session.is_live)
            vector_push(arena, all, session.address);
        if ((!address->target || strcmp(target, address->target) == 0) &&
            (address->session ? strcmp(name, address->session) == 0 : session.is_live))
            vector_push(arena, named, session);
    }
    bt.value_put_ref(answer);
    bt.query_executor_put_ref(query);
    bt.value_put_ref(parameters);
    return ok;
}

static bool choose_session(struct problem *problem)
{
    const struct relay_address *address = &viewer.address;
    text_list live = {0};
    session_list named = {0};
    if (!list_sessions(&viewer.arena, &live, &named))
        return failed(problem);
    if (named.count == 1 && !named.items[0].is_live)
        return problem_set(problem, "%s is not a live session; create it with 'lttng create --live'",
                           named.items[0].address);
    if (named.count == 1) {
        viewer.session = named.items[0].address;
        return true;
    }
    if (!live.count)
        return problem_set(
            problem,
            "the relay daemon at %s has no live session; one appears there after 'lttng create "
            "--live' and 'lttng start'",
            address->relay);
    text_list_sort(&live);
    const char *listing = text_list_join(&viewer.arena, &live, "\n  ");
    if (named.count)
        return problem_set(problem, "the relay daemon at %s has several live sessions; name one:\n  %s",
                           address->relay, listing);
    return problem_set(problem, "the relay daemon at %s has no session%s from the host '%s'; it has:\n  %s",
                       address->relay,
                       address->session ? arena_printf(&viewer.arena, " '%s'", address->session) : "",
                       address->target, listing);
}

/* If the daemon itself has gone, the graph's next step finds that. */
static bool is_destroyed(void)
{
    struct arena arena = {0};
    text_list live = {0};
    bool is_listed = list_sessions(&arena, &live, &(session_list){0});
    babeltrace_take_cause(&arena);
    bool is_absent = is_listed && !text_list_has(&live, viewer.session);
    arena_free(&arena);
    return is_absent;
}

/* The library can be told to end with the session, but may then drop the packets that it has yet to fetch. So
 * it is left to wait for another, and the end is when it has nothing more after the session has left the
 * list. */
static bool run(bt_graph *graph, const char *session, struct problem *problem)
{
    int64_t next_listing = clock_now() + LISTING_PERIOD;
    for (bool is_last = false;;) {
        bt_graph_run_once_status status = bt.graph_run_once(graph);
        if (status < 0)
            return failed(problem);
        if (!viewer.is_attached)
            add_record(RECORD_ATTACHED, session, strlen(session) + 1);
        viewer.is_attached = true;
        if (viewer.source)
            add_events();
        send_records();
        if (status == BT_GRAPH_RUN_ONCE_STATUS_OK)
            continue;
        if (is_last || status == BT_GRAPH_RUN_ONCE_STATUS_END)
            return true;
        if (clock_now() < next_listing) {
            clock_sleep(POLL_PERIOD);
        } else {
            is_last = is_destroyed();
            next_listing = clock_now() + LISTING_PERIOD;
        }
    }
}

static bool view(enum viewer_task task, struct problem *problem)
{
    static const enum record_kind OUTPUT = RECORD_OUTPUT;
    static const enum record_kind WARNING = RECORD_WARNING;
    array_room_reserve();
    viewer.plugin = babeltrace_plugin("ctf", problem);
    if (!viewer.plugin || !choose_session(problem))
        return false;
    bt_graph *graph = bt.graph_create(0);
    const bt_component_source *source =
        graph ? babeltrace_add_source(graph, viewer.plugin, LIVE_SOURCE, viewer.session) : NULL;
    if (!source || !divert(&stdout, &OUTPUT) || !divert(&stderr, &WARNING))
        return failed(problem);
    const bt_port_output *port = bt.component_source_borrow_output_port_by_index_const(source, 0);
    if (task == VIEWER_SENDS_TEXT)
        return ctf_view_graph(graph, port, viewer.session, run, problem);
    viewer.source = ctf_connect(graph, port);
    return viewer.source ? run(graph, viewer.session, problem) : failed(problem);
}

/* ---- The process ---- */

/* Signals for the terminal's group are the parent's to act on, and the library's last words are no use to a
 * user. */
static void leave_to_parent(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int nowhere = open("/dev/null", O_RDWR);
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO && nowhere >= 0; descriptor++)
        dup2(nowhere, descriptor);
}

pid_t viewer_start(const struct relay_address *address, enum viewer_task task, int *input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t parent = getpid();
    pid_t child = fork();
    if (child) {
        close(ends[1]);
        *input = ends[0];
        return child;
    }
    close(ends[0]);
    leave_to_parent(parent);
    viewer.address = *address;
    viewer.output = ends[1];
    struct problem problem = {0};
    const char *ending = view(task, &problem) ? "" : problem.text;
    add_record(RECORD_END, ending, strlen(ending) + 1);
    send_records();
    _exit(EXIT_SUCCESS);
}
