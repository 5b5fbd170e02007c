/* An enumeration, floats, and two events of one class. LTTng-UST reads this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER store
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "store_provider.h"

#if !defined(STORE_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define STORE_PROVIDER_H
#include <lttng/tracepoint.h>
#include <stdint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_ENUM(store, outcome,
    LTTNG_UST_TP_ENUM_VALUES(
        lttng_ust_field_enum_value("failed", -1)
        lttng_ust_field_enum_auto("missed")
        lttng_ust_field_enum_auto("found")
        lttng_ust_field_enum_range("\"stale\"", 2, 3)))

LTTNG_UST_TRACEPOINT_EVENT_CLASS(store, access,
    LTTNG_UST_TP_ARGS(int, id, int, outcome, double, seconds),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(int, id, id)
        lttng_ust_field_enum(store, outcome, int, outcome, outcome)
        lttng_ust_field_float(double, seconds, seconds)
        lttng_ust_field_float(float, share, (float)seconds / 8)
        lttng_ust_field_integer_hex(uint64_t, hash, (uint64_t)id * UINT64_C(0x9e3779b97f4a7c15))
        lttng_ust_field_integer(int8_t, drift, (int8_t)(3 - id))))
LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(store, access, store, read, LTTNG_UST_TP_ARGS(int, id, int, outcome, double, seconds))
LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(store, access, store, write, LTTNG_UST_TP_ARGS(int, id, int, outcome, double, seconds))
LTTNG_UST_TRACEPOINT_LOGLEVEL(store, write, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)
/* clang-format on */
#endif

#include <lttng/tracepoint-event.h>
