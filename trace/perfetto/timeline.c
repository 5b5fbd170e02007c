#include "trace/perfetto/timeline.h"

#include <string.h>

#include <errno.h>
#include <stdlib.h>

#include "support/system/file.h"
#include "trace/protobuf.h"

enum {
    FLUSH_BYTES = 1 << 16,
    BUNDLE_BYTES = 1 << 14,
};

/* Field numbers, each after the name of its message. */
enum {
    TRACE_PACKET = 1,

    PACKET_FTRACE = 1,
    PACKET_PROCESS_TREE = 2,
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_SYSTEM = 45,
    PACKET_TRACK = 60,

    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    TRACK_THREAD_PID = 1,
    TRACK_THREAD_TID = 2,

    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_TRACK = 11,
    EVENT_NAME = 23,
    EVENT_COUNTER = 30,
    EVENT_TYPE_COUNTER = 4,
    ANNOTATION_INTEGER = 4,
    ANNOTATION_DOUBLE = 5,
    ANNOTATION_STRING = 6,
    ANNOTATION_POINTER = 7,
    ANNOTATION_NAME = 10,
    ANNOTATION_ELEMENT = 12,

    BUNDLE_CPU = 1,
    BUNDLE_EVENT = 2,
    FTRACE_TIME = 1,
    FTRACE_TID = 2,
    FTRACE_SWITCH = 4,
    FTRACE_WAKING = 20,
    SWITCH_FROM = 1, /* a name, a tid and a priority, in a row */
    SWITCH_STATE = 4,
    SWITCH_TO = 5,
    WAKING_WOKEN = 1,
    WAKING_CPU = 5,

    TREE_PROCESS = 1,
    TREE_THREAD = 2,
    PROCESS_PID = 1,
    PROCESS_PPID = 2,
    PROCESS_COMMAND = 3,
    TREE_THREAD_TID = 1,
    TREE_THREAD_NAME = 2,
    TREE_THREAD_PID = 3,

    SYSTEM_UTSNAME = 1,
    UTSNAME_SYSTEM = 1,
    UTSNAME_RELEASE = 3,
};

/* A packet, and the one message in it. */
struct packet {
    size_t outer, inner;
};

static void flush(struct timeline *timeline)
{
    if (!timeline->error &&
        !file_write_descriptor(timeline->descriptor, timeline->out.bytes, timeline->out.length))
        timeline->error = errno;
    timeline->out.length = 0;
}

/* Without a sequence, Perfetto drops track events and says nothing. A negative time is none. */
static struct packet begin_packet(struct timeline *timeline, uint32_t field, int64_t time)
{
    size_t outer = protobuf_begin(&timeline->out, TRACE_PACKET);
    if (time >= 0)
        protobuf_number(&timeline->out, PACKET_TIME, time);
    protobuf_number(&timeline->out, PACKET_SEQUENCE, 1);
    return (struct packet){outer, protobuf_begin(&timeline->out, field)};
}

static void end_packet(struct timeline *timeline, struct packet packet)
{
    protobuf_end(&timeline->out, packet.inner);
    protobuf_end(&timeline->out, packet.outer);
    if (timeline->out.length >= FLUSH_BYTES)
        flush(timeline);
}

void timeline_open(struct timeline *timeline, int descriptor, const char *release)
{
    *timeline = (struct timeline){.descriptor = descriptor};
    if (!*release)
        return;
    struct packet packet = begin_packet(timeline, PACKET_SYSTEM, -1);
    size_t names = protobuf_begin(&timeline->out, SYSTEM_UTSNAME);
    protobuf_text(&timeline->out, UTSNAME_SYSTEM, "Linux");
    protobuf_text(&timeline->out, UTSNAME_RELEASE, release);
    protobuf_end(&timeline->out, names);
    end_packet(timeline, packet);
}

static struct packet begin_track(struct timeline *timeline)
{
    struct packet packet = begin_packet(timeline, PACKET_TRACK, -1);
    protobuf_number(&timeline->out, TRACK_UUID, (int64_t)++timeline->track_count);
    return packet;
}

uint64_t timeline_add_track(struct timeline *timeline, uint64_t parent, const char *name, bool is_counter)
{
    struct packet packet = begin_track(timeline);
    protobuf_text(&timeline->out, TRACK_NAME, name);
    if (parent)
        protobuf_number(&timeline->out, TRACK_PARENT, (int64_t)parent);
    if (is_counter)
        protobuf_bytes(&timeline->out, TRACK_COUNTER, "", 0);
    end_packet(timeline, packet);
    return timeline->track_count;
}

uint64_t timeline_add_thread(struct timeline *timeline, const struct thread *thread)
{
    struct packet packet = begin_track(timeline);
    size_t ids = protobuf_begin(&timeline->out, TRACK_THREAD);
    protobuf_number(&timeline->out, TRACK_THREAD_PID, timeline->pid_base + thread->pid);
    protobuf_number(&timeline->out, TRACK_THREAD_TID, thread->tid);
    protobuf_end(&timeline->out, ids);
    end_packet(timeline, packet);
    return timeline->track_count;
}

static void add_value(struct buffer *out, const struct field *field, struct field_value value)
{
    if (field->kind == FIELD_STRING)
        protobuf_bytes(out, ANNOTATION_STRING, value.text, (size_t)value.number);
    else if (field->kind == FIELD_FLOAT)
        protobuf_double(out, ANNOTATION_DOUBLE, field_float(value));
    else
        protobuf_number(out, field->is_hex ? ANNOTATION_POINTER : ANNOTATION_INTEGER, value.number);
}

static void annotate_array(struct buffer *out, const struct field *field, struct field_value all)
{
    size_t start = protobuf_begin(out, EVENT_ANNOTATION);
    protobuf_text(out, ANNOTATION_NAME, field->name);
    for (size_t at = 0; at < (size_t)all.number; at += sizeof(int64_t)) {
        struct field_value value = {0};
        memcpy(&value.number, all.text + at, sizeof value.number);
        size_t element = protobuf_begin(out, ANNOTATION_ELEMENT);
        add_value(out, field, value);
        protobuf_end(out, element);
    }
    protobuf_end(out, start);
}

static void annotate(struct buffer *out, const struct event *event)
{
    const struct event_type *type = event->type;
    for (size_t i = type->context_count; i < type->fields.count; i++) {
        size_t start = protobuf_begin(out, EVENT_ANNOTATION);
        protobuf_text(out, ANNOTATION_NAME, type->fields.items[i].name);
        add_value(out, &type->fields.items[i], event->values[i]);
        protobuf_end(out, start);
    }
    /* Perfetto takes an annotation without a value for an error. */
    for (size_t i = 0; i < type->arrays.count; i++) {
        const struct field_array *array = &type->arrays.items[i];
        if (!array->is_context && !array->flat_count && event->values[type->fields.count + i].number)
            annotate_array(out, &array->element, event->values[type->fields.count + i]);
    }
}

static struct packet begin_event(struct timeline *timeline, uint64_t track, int64_t time, int64_t type)
{
    struct packet packet = begin_packet(timeline, PACKET_EVENT, time);
    protobuf_number(&timeline->out, EVENT_TYPE, type);
    protobuf_number(&timeline->out, EVENT_TRACK, (int64_t)track);
    return packet;
}

void timeline_mark(struct timeline *timeline, uint64_t track, int64_t time, enum mark mark, const char *name,
                   const struct event *details)
{
    struct packet packet = begin_event(timeline, track, time, mark);
    if (name)
        protobuf_text(&timeline->out, EVENT_NAME, name);
    if (details)
        annotate(&timeline->out, details);
    end_packet(timeline, packet);
}

void timeline_count(struct timeline *timeline, uint64_t track, int64_t time, int64_t value)
{
    struct packet packet = begin_event(timeline, track, time, EVENT_TYPE_COUNTER);
    protobuf_number(&timeline->out, EVENT_COUNTER, value);
    end_packet(timeline, packet);
}

static void flush_scheduling(struct timeline *timeline, uint32_t cpu)
{
    struct buffer *events = &timeline->scheduling.items[cpu];
    if (!events->length)
        return;
    struct packet packet = begin_packet(timeline, PACKET_FTRACE, -1);
    protobuf_number(&timeline->out, BUNDLE_CPU, cpu);
    buffer_append(&timeline->out, events->bytes, events->length);
    end_packet(timeline, packet);
    events->length = 0;
}

static void add_scheduled(struct buffer *out, uint32_t first_field, struct scheduled thread)
{
    protobuf_text(out, first_field, thread.name);
    protobuf_number(out, first_field + 1, thread.tid);
    protobuf_number(out, first_field + 2, thread.priority);
}

static struct buffer *begin_scheduling(struct timeline *timeline, const struct event *at, int64_t tid,
                                       uint32_t field, struct packet *entry)
{
    vector_reach(NULL, &timeline->scheduling, at->cpu);
    struct buffer *out = &timeline->scheduling.items[at->cpu];
    if (out->length >= BUNDLE_BYTES)
        flush_scheduling(timeline, at->cpu);
    entry->outer = protobuf_begin(out, BUNDLE_EVENT);
    protobuf_number(out, FTRACE_TIME, at->time);
    protobuf_number(out, FTRACE_TID, tid);
    entry->inner = protobuf_begin(out, field);
    return out;
}

void timeline_switch(struct timeline *timeline, const struct event *at, struct scheduled from, int64_t state,
                     struct scheduled to)
{
    struct packet entry;
    struct buffer *out = begin_scheduling(timeline, at, from.tid, FTRACE_SWITCH, &entry);
    add_scheduled(out, SWITCH_FROM, from);
    protobuf_number(out, SWITCH_STATE, state);
    add_scheduled(out, SWITCH_TO, to);
    protobuf_end(out, entry.inner);
    protobuf_end(out, entry.outer);
}

void timeline_wake(struct timeline *timeline, const struct event *at, int64_t waker, struct scheduled woken,
                   int64_t cpu)
{
    struct packet entry;
    struct buffer *out = begin_scheduling(timeline, at, waker, FTRACE_WAKING, &entry);
    add_scheduled(out, WAKING_WOKEN, woken);
    protobuf_number(out, WAKING_CPU, cpu);
    protobuf_end(out, entry.inner);
    protobuf_end(out, entry.outer);
}

/* A process has the name of its main thread, or else of its first. */
static void name_processes(struct timeline *timeline, const struct threads *threads, int64_t time)
{
    struct arena arena = {0};
    struct number_map named = {0};
    vector_each(item, &threads->all) {
        const struct thread *thread = *item;
        const struct thread *main = number_map_find(&threads->by_tid, (uint64_t)thread->pid);
        if (thread->tid <= 0)
            continue;
        struct packet packet = begin_packet(timeline, PACKET_PROCESS_TREE, time);
        bool *is_named = number_map_obtain(&arena, &named, (uint64_t)thread->pid, sizeof *is_named);
        main = main && !timeline->pid_base && main->pid == thread->pid && *main->name ? main : thread;
        if (!*is_named && timeline->pid_base + thread->pid > 0) {
            size_t process = protobuf_begin(&timeline->out, TREE_PROCESS);
            protobuf_number(&timeline->out, PROCESS_PID, timeline->pid_base + thread->pid);
            protobuf_number(&timeline->out, PROCESS_PPID, main->ppid);
            protobuf_text(&timeline->out, PROCESS_COMMAND, main->name);
            protobuf_end(&timeline->out, process);
        }
        *is_named = true;
        size_t entry = protobuf_begin(&timeline->out, TREE_THREAD);
        protobuf_number(&timeline->out, TREE_THREAD_TID, thread->tid);
        if (*thread->name)
            protobuf_text(&timeline->out, TREE_THREAD_NAME, thread->name);
        protobuf_number(&timeline->out, TREE_THREAD_PID, timeline->pid_base + thread->pid);
        protobuf_end(&timeline->out, entry);
        end_packet(timeline, packet);
    }
    arena_free(&arena);
}

void timeline_close(struct timeline *timeline, const struct threads *threads, int64_t time)
{
    for (uint32_t cpu = 0; cpu < timeline->scheduling.count; cpu++) {
        flush_scheduling(timeline, cpu);
        buffer_free(&timeline->scheduling.items[cpu]);
    }
    name_processes(timeline, threads, time);
    flush(timeline);
    free(timeline->scheduling.items);
    buffer_free(&timeline->out);
}
