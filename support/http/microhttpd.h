/* libmicrohttpd, which speaks HTTP for the server. It is loaded on first use, so that runs without --listen
 * start without it and its TLS library. */
#pragma once

#include <microhttpd.h>

#include "support/problem.h"

#define MICROHTTPD_FUNCTIONS(X)    \
    X(add_response_header)         \
    X(create_response_from_buffer) \
    X(destroy_response)            \
    X(get_connection_info)         \
    X(get_daemon_info)             \
    X(get_timeout)                 \
    X(lookup_connection_value)     \
    X(queue_response)              \
    X(resume_connection)           \
    X(run)                         \
    X(start_daemon)                \
    X(stop_daemon)                 \
    X(suspend_connection)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member */
#define MICROHTTPD_POINTER(name) __typeof__(MHD_##name) *name;

/* `mhd.run` is MHD_run(), once the library is loaded. */
extern struct microhttpd {
    MICROHTTPD_FUNCTIONS(MICROHTTPD_POINTER)
} mhd;

bool microhttpd_load(struct problem *problem);
