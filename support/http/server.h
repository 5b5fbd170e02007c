/* The HTTP server of --listen. It has one page, whose content comes from its owner, and /healthz and /readyz.
 *
 * A thread of its own talks to clients, so the owner never waits for one. A request for the page is put aside
 * until the owner's loop takes it and answers it. A process has one server at a time, and the children that
 * it forks have none of its sockets. */
#pragma once

#include "support/buffer.h"
#include "support/problem.h"
#include "support/vector.h"

struct http_page {
    const char *path, *content_type;
    size_t most_waiting; /* further requests are turned away; 0 is no limit but that on connections */
    /* A whole number from 1 that the query may give, or NULL. */
    const char *parameter;
    int64_t usual_value, highest_value;
};

struct http_request {
    uint64_t id;
    int64_t value; /* of the page's parameter */
};

typedef VECTOR(struct http_request) http_request_list;

struct http_server;

/* Says on standard error where the page is. NULL on failure. */
struct http_server *http_open(const char *address, const struct http_page *page, struct problem *problem);
/* The owner's loop calls this at each turn. From the first call on, the server is ready, and it is healthy
 * only while the calls keep coming. */
void http_note_turn(struct http_server *server);
/* The loop has ended, so the server is no longer ready. */
void http_note_end(struct http_server *server);
/* The requests that have come since the last call. The caller frees `items`. */
http_request_list http_take_requests(struct http_server *server);
/* False once its client has gone. */
bool http_is_awaited(struct http_server *server, struct http_request request);
/* Gives all of them the same content, and takes that over. */
void http_answer(struct http_server *server, const struct http_request *requests, size_t count,
                 struct buffer *content);
/* Answers that are on their way get a moment to arrive. `server` may be NULL. */
void http_close(struct http_server *server);
