/* The traces in a folder, their streams and the packets of those, as they are at one moment. A trace that is
 * still growing is read up to there. */
#pragma once

#include "trace/direct/schema.h"

struct indexed_packet {
    struct packet_head head;
    const char *path; /* one pointer for all those of a file */
    uint64_t offset;
};

typedef VECTOR(struct indexed_packet) packet_list;

struct indexed_stream {
    const struct schema *schema;
    size_t trace;        /* its schema's place in the index */
    packet_list packets; /* at least one */
};

/* Both lists have the order in which libbabeltrace2 takes events of the same time: by the trace's UUID, and
 * then by the stream's id. A trace without a stream is left out. */
struct trace_index {
    VECTOR(struct schema *) schemas;
    VECTOR(struct indexed_stream) streams;
};

/* False unless every trace is tscript's own, and every packet's head is in order. */
bool index_build(struct arena *arena, const char *folder, struct trace_index *index);
