/* Strings, integers and log levels. LTTng-UST reads this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER web
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "web_provider.h"

#if !defined(WEB_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define WEB_PROVIDER_H
#include <lttng/tracepoint.h>
#include <stdint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(web, request,
    LTTNG_UST_TP_ARGS(int, id, const char *, path, const char *, user, long, size),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(int, id, id)
        lttng_ust_field_string(path, path)
        lttng_ust_field_string(user, user)
        lttng_ust_field_integer(long, size, size)
        lttng_ust_field_integer_nowrite(int, shard, id % 4)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(web, request, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)

LTTNG_UST_TRACEPOINT_EVENT(web, failure,
    LTTNG_UST_TP_ARGS(int, id, int, status),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(int, id, id)
        lttng_ust_field_integer(uint16_t, status, status)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(web, failure, LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR)

LTTNG_UST_TRACEPOINT_EVENT(web, idle, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
/* clang-format on */
#endif

#include <lttng/tracepoint-event.h>
