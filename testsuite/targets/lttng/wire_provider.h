/* Arrays, sequences, and the network's byte order. LTTng-UST reads this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER wire
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "wire_provider.h"

#if !defined(WIRE_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define WIRE_PROVIDER_H
#include <lttng/tracepoint.h>
#include <stdint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(wire, packet,
    LTTNG_UST_TP_ARGS(int, id, uint16_t, port, const int32_t *, words, const char *, text, size_t, count),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(int, id, id)
        lttng_ust_field_integer_network(uint16_t, port, port)
        lttng_ust_field_array(int32_t, head, words, 3)
        lttng_ust_field_array_network_hex(uint32_t, swapped, words, 2)
        lttng_ust_field_array_text(char, tag, text, 6)
        lttng_ust_field_sequence(int32_t, body, words, uint8_t, count)
        lttng_ust_field_sequence_text(char, note, text, size_t, count + 1)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(wire, packet, LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG)
/* clang-format on */
#endif

#include <lttng/tracepoint-event.h>
