/* What clients can make us hold is bounded in two ways. When connections are too many, the one that has been
 * quiet for longest is dropped, so idle ones cannot keep a scraper out. And when unsent answers take too much
 * memory, the readers of the oldest are dropped. */
#include "support/http/server.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/http/address.h"
#include "support/http/microhttpd.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/thread.h"

#define LONGEST_TURN (30 * SECOND)
#define CLOSING_TIME (200 * MILLISECOND)
#define MOST_UNSENT_BYTES (16 * MEBIBYTE) /* besides the two latest answers */

enum {
    MOST_CLIENTS = 64,
    REQUEST_BYTES = 16 << 10,
    IDLE_SECONDS = 120,
    CLOSING_POLL_MS = 10,
};

/* The content of an answer, which several clients may be reading. */
struct body {
    struct buffer content;
    size_t readers;
    uint64_t id; /* later ones have higher ids */
};

/* In the order in which clients are dropped for room. */
enum client_state {
    CLIENT_IDLE,
    CLIENT_ANSWERED,
    CLIENT_ASKING, /* its connection is suspended, as in the next state */
    CLIENT_TAKEN,
    CLIENT_DROPPED, /* the library has yet to close it */
};

struct client {
    struct MHD_Connection *connection;
    int socket;
    enum client_state state;
    int64_t since; /* it connected, or its last request ended */
    struct http_request request;
    struct body *body; /* or NULL */
};

struct http_server {
    const struct http_page *page;
    struct MHD_Daemon *daemon;
    int listener, events; /* both are the library's */
    int wake;
    pthread_t thread;
    _Atomic(int64_t) last_turn; /* 0 outside the owner's loop */
    _Atomic(bool) has_requests;

    /* The lock covers the rest, and every call of the library. Whoever wants it holds `turnstile` meanwhile,
     * so that a busy thread cannot take it again and again. */
    pthread_mutex_t turnstile, lock;
    VECTOR(struct client *) clients;
    uint64_t last_id;
    int64_t closing_time; /* or 0 */
};

static struct http_server *open_server;

static void lock(struct http_server *server)
{
    pthread_mutex_lock(&server->turnstile);
    pthread_mutex_lock(&server->lock);
    pthread_mutex_unlock(&server->turnstile);
}

static void unlock(struct http_server *server)
{
    pthread_mutex_unlock(&server->lock);
}

static void unlock_and_wake(struct http_server *server)
{
    unlock(server);
    eventfd_write(server->wake, 1);
}

/* ---- Clients ---- */

static bool is_waiting(const struct client *client)
{
    return client->state == CLIENT_ASKING || client->state == CLIENT_TAKEN;
}

static size_t count_clients(const struct http_server *server, enum client_state first, enum client_state last)
{
    size_t count = 0;
    vector_each(client, &server->clients)
        count += (*client)->state >= first && (*client)->state <= last;
    return count;
}

static void drop(struct client *client)
{
    /* A reset frees what the kernel holds for it, too. */
    setsockopt(client->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    shutdown(client->socket, SHUT_RDWR);
    if (is_waiting(client))
        mhd.resume_connection(client->connection);
    client->state = CLIENT_DROPPED;
}

static void release_body(struct body *body)
{
    if (!body || --body->readers)
        return;
    buffer_free(&body->content);
    free(body);
}

static bool goes_before(const struct client *a, const struct client *b)
{
    return a->state != b->state ? a->state < b->state : a->since < b->since;
}

static void make_room_for_client(struct http_server *server)
{
    if (count_clients(server, CLIENT_IDLE, CLIENT_TAKEN) < MOST_CLIENTS)
        return;
    struct client *first = *server->clients.items;
    vector_each(client, &server->clients)
        first = goes_before(*client, first) ? *client : first;
    drop(first);
}

/* The latest body that is being read and is older than `id`, or NULL. */
static const struct body *body_before(const struct http_server *server, uint64_t id)
{
    const struct body *latest = NULL;
    vector_each(client, &server->clients) {
        const struct body *body = (*client)->state == CLIENT_ANSWERED ? (*client)->body : NULL;
        if (body && body->id < id && (!latest || body->id > latest->id))
            latest = body;
    }
    return latest;
}

static void make_room_for_body(struct http_server *server)
{
    const struct body *body = body_before(server, UINT64_MAX);
    for (uint64_t held = 0; body && held <= MOST_UNSENT_BYTES;) {
        body = body_before(server, body->id);
        held += body ? body->content.length : 0;
    }
    vector_each(client, &server->clients)
        if (body && (*client)->state == CLIENT_ANSWERED && (*client)->body && (*client)->body->id <= body->id)
            drop(*client);
}

static void on_connection(void *owner, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = owner;
    struct client *client = *context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        make_room_for_client(server);
        *context = client = arena_new(NULL, struct client);
        *client = (struct client){
            .connection = connection,
            .socket = mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            .since = clock_now()};
        vector_push(NULL, &server->clients, client);
        return;
    }
    size_t kept = 0;
    vector_each(each, &server->clients)
        if (*each != client)
            server->clients.items[kept++] = *each;
    server->clients.count = kept;
    release_body(client->body);
    free(client);
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_request_end(void *owner, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode reason)
{
    (void)owner, (void)context, (void)reason;
    struct client *client = client_of(connection);
    release_body(client->body);
    client->body = NULL;
    client->since = clock_now();
    if (client->state != CLIENT_DROPPED)
        client->state = CLIENT_IDLE;
}

/* ---- Requests ---- */

static enum MHD_Result respond(const struct client *client, unsigned status, const char *type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    mhd.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        mhd.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = mhd.queue_response(client->connection, status, response);
    mhd.destroy_response(response);
    return result;
}

PRINTF_LIKE(3)
static enum MHD_Result say(const struct client *client, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(NULL, format, arguments);
    va_end(arguments);
    struct MHD_Response *response =
        mhd.create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
    free(text);
    return respond(client, status, "text/plain; charset=utf-8", response);
}

/* NULL if there is nothing wrong. Before its loop, the owner is still starting. */
static const char *find_trouble(const struct http_server *server, bool needs_readiness)
{
    int64_t last_turn = server->last_turn;
    if (!last_turn)
        return needs_readiness ? "the probes are not armed" : NULL;
    return clock_now() - last_turn > LONGEST_TURN ? "tscript is held up; is its output being read?" : NULL;
}

static enum MHD_Result tell_state(const struct client *client, const char *trouble)
{
    return say(client, trouble ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, "%s\n",
               trouble ? trouble : "ok");
}

/* 0 if it is bad. */
static int64_t read_parameter(const struct http_page *page, struct MHD_Connection *connection)
{
    const char *text = mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, page->parameter);
    if (!text)
        return page->usual_value;
    int64_t value = text[strspn(text, "0123456789")] ? 0 : strtoll(text, NULL, 10);
    return value <= page->highest_value ? value : 0;
}

static void drop_if_gone(struct client *client)
{
    if (is_waiting(client) && poll(&(struct pollfd){.fd = client->socket, .events = POLLRDHUP}, 1, 0) == 1)
        drop(client);
}

static enum MHD_Result ask_owner(struct http_server *server, struct client *client)
{
    const struct http_page *page = server->page;
    int64_t value = page->parameter ? read_parameter(page, client->connection) : 0;
    if (page->parameter && !value)
        return say(client, MHD_HTTP_BAD_REQUEST, "%s takes a whole number from 1 to %" PRId64 "\n",
                   page->parameter, page->highest_value);
    const char *trouble = find_trouble(server, true);
    if (trouble)
        return tell_state(client, trouble);
    if (page->most_waiting) {
        vector_each(other, &server->clients)
            drop_if_gone(*other);
        if (count_clients(server, CLIENT_ASKING, CLIENT_TAKEN) >= page->most_waiting)
            return say(client, MHD_HTTP_TOO_MANY_REQUESTS, "%zu requests are under way already\n",
                       page->most_waiting);
    }
    client->state = CLIENT_ASKING;
    client->request = (struct http_request){++server->last_id, value};
    server->has_requests = true;
    mhd.suspend_connection(client->connection);
    return MHD_YES;
}

/* The library calls this after the headers, after the whole request, and when a connection is resumed. */
/* NOLINTBEGIN(readability-non-const-parameter): the library's own type */
static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **context)
/* NOLINTEND(readability-non-const-parameter) */
{
    (void)version, (void)upload;
    struct http_server *server = owner;
    struct client *client = client_of(connection);
    if (client->state == CLIENT_DROPPED || *upload_size)
        return MHD_NO;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return say(client, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are allowed\n");
    /* An answer at the first call would close the connection. */
    if (!*context) {
        *context = client;
        return MHD_YES;
    }
    if (client->state == CLIENT_ANSWERED && !client->body)
        return tell_state(client, "the run has ended");
    if (client->state == CLIENT_ANSWERED)
        return respond(client, MHD_HTTP_OK, server->page->content_type,
                       mhd.create_response_from_buffer(client->body->content.length,
                                                       client->body->content.bytes, MHD_RESPMEM_PERSISTENT));
    if (strcmp(path, server->page->path) == 0)
        return ask_owner(server, client);
    if (strcmp(path, "/healthz") == 0 || strcmp(path, "/readyz") == 0)
        return tell_state(client, find_trouble(server, strcmp(path, "/readyz") == 0));
    return say(client, MHD_HTTP_NOT_FOUND, "tscript serves %s, /healthz and /readyz\n", server->page->path);
}

/* ---- The thread ---- */

static bool has_closed(const struct http_server *server)
{
    return server->closing_time &&
           (clock_now() > server->closing_time || !count_clients(server, CLIENT_ANSWERED, CLIENT_ANSWERED));
}

static void *serve(void *argument)
{
    struct http_server *server = argument;
    pthread_setname_np(pthread_self(), "ts-http");
    for (bool is_over = false; !is_over;) {
        eventfd_t ignored;
        MHD_UNSIGNED_LONG_LONG due;
        eventfd_read(server->wake, &ignored);
        lock(server);
        mhd.run(server->daemon);
        int patience = mhd.get_timeout(server->daemon, &due) == MHD_YES ? (int)due : -1;
        if (server->closing_time && patience)
            patience = CLOSING_POLL_MS;
        is_over = has_closed(server);
        unlock(server);
        struct pollfd sources[] = {{server->events, POLLIN, 0}, {server->wake, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), is_over ? 0 : patience);
    }
    return NULL;
}

/* ---- Forks. A child that kept a socket would keep the port taken, or a client waiting. ---- */

static void before_fork(void)
{
    if (open_server)
        lock(open_server);
}

static void after_fork(void)
{
    if (open_server)
        unlock(open_server);
}

static void forget_in_child(void)
{
    if (!open_server)
        return;
    close(open_server->listener);
    close(open_server->events);
    close(open_server->wake);
    vector_each(client, &open_server->clients)
        close((*client)->socket);
    open_server = NULL;
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, forget_in_child);
}

/* ---- The owner's side ---- */

static bool start(struct http_server *server)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* The library's own limit leaves room for clients that have been dropped. */
    server->daemon = mhd.start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET,
        server->listener, MHD_OPTION_CONNECTION_LIMIT, 2U * MOST_CLIENTS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)REQUEST_BYTES, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_NOTIFY_COMPLETED, on_request_end,
        server, MHD_OPTION_END);
    if (!server->daemon)
        return false;
    server->events = mhd.get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (server->wake < 0 || !thread_start(&server->thread, serve, server)) {
        mhd.stop_daemon(server->daemon);
        file_close(&server->wake);
        return false;
    }
    pthread_once(&once, watch_forks);
    open_server = server;
    return true;
}

struct http_server *http_open(const char *address, const struct http_page *page, struct problem *problem)
{
    struct buffer bound = {0};
    int listener = microhttpd_load(problem) ? address_listen(address, &bound, problem) : -1;
    if (listener < 0)
        return NULL;
    struct http_server *server = arena_new(NULL, struct http_server);
    server->page = page;
    server->listener = listener;
    pthread_mutex_init(&server->turnstile, NULL);
    pthread_mutex_init(&server->lock, NULL);
    if (start(server)) {
        report_note("serving http://%s%s", bound.bytes, page->path);
    } else {
        problem_describe(problem, "cannot serve on %s: %s", bound.bytes, strerror(errno));
        free(server);
        server = NULL;
    }
    buffer_free(&bound);
    return server;
}

void http_note_turn(struct http_server *server)
{
    server->last_turn = clock_now();
}

void http_note_end(struct http_server *server)
{
    server->last_turn = 0;
}

http_request_list http_take_requests(struct http_server *server)
{
    http_request_list requests = {0};
    if (!server->has_requests)
        return requests;
    lock(server);
    server->has_requests = false;
    vector_each(client, &server->clients) {
        if ((*client)->state != CLIENT_ASKING)
            continue;
        (*client)->state = CLIENT_TAKEN;
        vector_push(NULL, &requests, (*client)->request);
    }
    unlock(server);
    return requests;
}

static struct client *find_asker(const struct http_server *server, struct http_request request)
{
    vector_each(client, &server->clients)
        if ((*client)->state == CLIENT_TAKEN && (*client)->request.id == request.id)
            return *client;
    return NULL;
}

bool http_is_awaited(struct http_server *server, struct http_request request)
{
    lock(server);
    struct client *client = find_asker(server, request);
    if (client)
        drop_if_gone(client);
    bool is_awaited = client && is_waiting(client);
    unlock_and_wake(server);
    return is_awaited;
}

/* Without a body, the client hears that the run has ended. */
static void resume(struct client *client, struct body *body)
{
    client->state = CLIENT_ANSWERED;
    client->body = body;
    mhd.resume_connection(client->connection);
}

void http_answer(struct http_server *server, const struct http_request *requests, size_t count,
                 struct buffer *content)
{
    struct body *body = arena_new(NULL, struct body);
    lock(server);
    make_room_for_body(server);
    *body = (struct body){.content = *content, .readers = 1, .id = ++server->last_id};
    *content = (struct buffer){0};
    for (size_t i = 0; i < count; i++) {
        struct client *client = find_asker(server, requests[i]);
        if (client)
            resume(client, body);
        body->readers += client != NULL;
    }
    release_body(body);
    unlock_and_wake(server);
}

void http_close(struct http_server *server)
{
    if (!server)
        return;
    http_note_end(server);
    lock(server);
    vector_each(client, &server->clients)
        if (is_waiting(*client))
            resume(*client, NULL);
    server->closing_time = clock_now() + CLOSING_TIME;
    unlock_and_wake(server);
    pthread_join(server->thread, NULL);
    open_server = NULL;
    mhd.stop_daemon(server->daemon);
    file_close(&server->wake);
    free((void *)server->clients.items);
    free(server);
}
