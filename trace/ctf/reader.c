/* Fields are flattened: `a.b` becomes `a_b`, and a short array `a_0`, `a_1` and so on. Variants, and arrays
 * that are long or of varying length, are left out unless they are text. */
#include "trace/ctf/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "trace/ctf/babeltrace.h"
#include "trace/number_map.h"

enum {
    MAX_DEPTH = 4,
    MAX_ELEMENTS = 16,
    MAX_FIELDS = 256,
};

enum scope {
    SCOPE_COMMON,
    SCOPE_SPECIFIC,
    SCOPE_PAYLOAD,
    SCOPES,
};

/* The way to one field of an event. */
struct route {
    enum scope scope;
    unsigned depth;
    struct {
        uint64_t index;
        bool is_element;
    } steps[MAX_DEPTH];
    bt_field_class_type kind;
};

struct layout {
    struct event_type *type;
    VECTOR(struct route) routes;
    bool has_clock, has_packets;
};

struct reader {
    struct event_source source;
    const char *folder;
    bt_graph *graph;
    bt_message_array_const messages;
    uint64_t count, next;
    bool has_ended;
    uint64_t lost;
    struct number_map layouts; /* by the address of the library's event class */
    int64_t time;
    struct field_value values[MAX_FIELDS];
};

static void add_fields(struct arena *arena, struct layout *layout, const bt_field_class *shape,
                       const char *name, struct route route)
{
    route.kind = bt.field_class_get_type(shape);
    bool is_array = route.kind == BT_FIELD_CLASS_TYPE_STATIC_ARRAY;
    if (is_array || route.kind == BT_FIELD_CLASS_TYPE_STRUCTURE) {
        uint64_t count = is_array ? bt.field_class_array_static_get_length(shape)
                                  : bt.field_class_structure_get_member_count(shape);
        if (route.depth++ == MAX_DEPTH || (is_array && count > MAX_ELEMENTS))
            return;
        for (uint64_t i = 0; i < count; i++) {
            const bt_field_class_structure_member *member =
                is_array ? NULL : bt.field_class_structure_borrow_member_by_index_const(shape, i);
            const char *own =
                member ? bt.field_class_structure_member_get_name(member) : arena_printf(arena, "%d", (int)i);
            route.steps[route.depth - 1].index = i;
            route.steps[route.depth - 1].is_element = is_array;
            add_fields(arena, layout,
                       member ? bt.field_class_structure_member_borrow_field_class_const(member)
                              : bt.field_class_array_borrow_element_field_class_const(shape),
                       arena_printf(arena, "%s%s%s", name, *name ? "_" : "", own), route);
        }
        return;
    }
    struct field field = {.name = name, .kind = FIELD_STRING};
    if (babeltrace_is_a(route.kind, BT_FIELD_CLASS_TYPE_INTEGER)) {
        field.kind =
            babeltrace_is_a(route.kind, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER) ? FIELD_SIGNED : FIELD_UNSIGNED;
        field.size = (uint8_t)((bt.field_class_integer_get_field_value_range(shape) + 7) / 8);
        field.is_hex = bt.field_class_integer_get_preferred_display_base(shape) ==
                       BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL;
    } else if (babeltrace_is_a(route.kind, BT_FIELD_CLASS_TYPE_REAL)) {
        field = (struct field){name, FIELD_FLOAT, sizeof(double), false, NULL};
    } else if (route.kind != BT_FIELD_CLASS_TYPE_STRING) {
        return;
    }
    if (layout->routes.count < MAX_FIELDS) {
        vector_push(arena, &layout->routes, route);
        vector_push(arena, &layout->type->fields, field);
    }
}

static const char *environment_text(struct reader *reader, const bt_trace *trace, const char *name)
{
    const bt_value *value = bt.trace_borrow_environment_entry_value_by_name_const(trace, name);
    const char *text =
        value && bt.value_get_type(value) == BT_VALUE_TYPE_STRING ? bt.value_string_get(value) : "";
    return arena_text(&reader->source.arena, text, strlen(text));
}

static const struct arch *machine_of(struct reader *reader, const bt_trace *trace)
{
    const char *name = environment_text(reader, trace, "tscript_machine");
    if (*name)
        return arch_by_name(name);
    return *environment_text(reader, trace, "tscript_version") ? ARCHES[0] : NULL;
}

static void add_stream(struct reader *reader, const bt_stream *stream)
{
    struct event_source *source = &reader->source;
    const bt_trace *trace = bt.stream_borrow_trace_const(stream);
    const bt_stream_class *stream_class = bt.stream_borrow_class_const(stream);
    const bt_value *target = bt.trace_borrow_environment_entry_value_by_name_const(trace, "tscript_target");
    if (target && bt.value_get_type(target) == BT_VALUE_TYPE_SIGNED_INTEGER)
        source->target = bt.value_integer_signed_get(target);
    source->is_target_only |= strcmp(environment_text(reader, trace, "tscript_scope"), "target") == 0;
    source->host = *source->host ? source->host : environment_text(reader, trace, "hostname");
    source->release = *source->release ? source->release : environment_text(reader, trace, "kernel_release");
    source->machine = source->machine ? source->machine : machine_of(reader, trace);
    bool is_kernel = strcmp(environment_text(reader, trace, "domain"), "kernel") == 0;

    for (uint64_t i = 0; i < bt.stream_class_get_event_class_count(stream_class); i++) {
        const bt_event_class *kind = bt.stream_class_borrow_event_class_by_index_const(stream_class, i);
        struct layout *layout =
            number_map_obtain(&source->arena, &reader->layouts, (uintptr_t)kind, sizeof *layout);
        if (layout->type)
            return;
        const char *name = bt.event_class_get_name(kind);
        layout->type = events_add_type(source, name ? name : "", is_kernel ? DOMAIN_KERNEL : DOMAIN_USER);
        layout->type->id = bt.event_class_get_id(kind);
        layout->has_clock = bt.stream_class_borrow_default_clock_class_const(stream_class);
        layout->has_packets = bt.stream_class_supports_packets(stream_class);
        const bt_field_class *shapes[SCOPES] = {
            bt.stream_class_borrow_event_common_context_field_class_const(stream_class),
            bt.event_class_borrow_specific_context_field_class_const(kind),
            bt.event_class_borrow_payload_field_class_const(kind)};
        for (enum scope scope = 0; scope < SCOPES; scope++) {
            layout->type->context_count = layout->routes.count;
            if (shapes[scope])
                add_fields(&source->arena, layout, shapes[scope], "", (struct route){.scope = scope});
        }
    }
}

static bt_graph_simple_sink_component_consume_func_status take_messages(bt_message_iterator *iterator,
                                                                        void *owner)
{
    struct reader *reader = owner;
    reader->next = 0;
    bt_message_iterator_next_status status =
        bt.message_iterator_next(iterator, &reader->messages, &reader->count);
    if (status != BT_MESSAGE_ITERATOR_NEXT_STATUS_OK)
        reader->count = 0;
    /* The library gives each status one number, whatever the function. */
    return (bt_graph_simple_sink_component_consume_func_status)status;
}

static void note_message(struct reader *reader, const bt_message *message, bt_message_type kind)
{
    uint64_t count;
    if (kind == BT_MESSAGE_TYPE_STREAM_BEGINNING)
        add_stream(reader, bt.message_stream_beginning_borrow_stream_const(message));
    else if (kind == BT_MESSAGE_TYPE_DISCARDED_EVENTS &&
             bt.message_discarded_events_get_count(message, &count))
        reader->lost += count;
}

/* Goes on until `next` is an event, or the trace has ended. */
static bool find_event(struct reader *reader, struct problem *problem)
{
    while (!reader->has_ended) {
        for (; reader->next < reader->count; reader->next++) {
            const bt_message *message = reader->messages[reader->next];
            bt_message_type kind = bt.message_get_type(message);
            if (kind == BT_MESSAGE_TYPE_EVENT)
                return true;
            note_message(reader, message, kind);
            bt.message_put_ref(message);
        }
        bt_graph_run_once_status status = bt.graph_run_once(reader->graph);
        reader->has_ended = status == BT_GRAPH_RUN_ONCE_STATUS_END || status < 0;
        if (status < 0)
            return babeltrace_failed(reader->folder, problem);
    }
    return true;
}

static struct field_value read_value(const bt_field *field, const struct route *route)
{
    for (unsigned i = 0; i < route->depth; i++)
        field = route->steps[i].is_element
                    ? bt.field_array_borrow_element_field_by_index_const(field, route->steps[i].index)
                    : bt.field_structure_borrow_member_field_by_index_const(field, route->steps[i].index);
    if (babeltrace_is_a(route->kind, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        return (struct field_value){bt.field_integer_signed_get_value(field), NULL};
    if (babeltrace_is_a(route->kind, BT_FIELD_CLASS_TYPE_INTEGER))
        return (struct field_value){(int64_t)bt.field_integer_unsigned_get_value(field), NULL};
    if (route->kind == BT_FIELD_CLASS_TYPE_STRING) {
        const char *text = babeltrace_string(field);
        return (struct field_value){(int64_t)strlen(text), text};
    }
    double real = route->kind == BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL
                      ? bt.field_real_single_precision_get_value(field)
                      : bt.field_real_double_precision_get_value(field);
    struct field_value value = {0};
    memcpy(&value.number, &real, sizeof real);
    return value;
}

static uint32_t cpu_of(const bt_event *event)
{
    const bt_field *context = bt.packet_borrow_context_field_const(bt.event_borrow_packet_const(event));
    const bt_field *cpu =
        context ? bt.field_structure_borrow_member_field_by_name_const(context, "cpu_id") : NULL;
    return cpu && babeltrace_is_a(bt.field_get_class_type(cpu), BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER)
               ? (uint32_t)(bt.field_integer_unsigned_get_value(cpu) % MAX_CPUS)
               : 0;
}

static struct event read_event(struct reader *reader)
{
    const bt_message *message = reader->messages[reader->next];
    const bt_event *event = bt.message_event_borrow_event_const(message);
    const struct layout *layout =
        number_map_find(&reader->layouts, (uintptr_t)bt.event_borrow_class_const(event));
    const bt_field *scopes[SCOPES] = {bt.event_borrow_common_context_field_const(event),
                                      bt.event_borrow_specific_context_field_const(event),
                                      bt.event_borrow_payload_field_const(event)};
    for (size_t i = 0; i < layout->routes.count; i++)
        reader->values[i] = read_value(scopes[layout->routes.items[i].scope], &layout->routes.items[i]);
    const bt_clock_snapshot *clock =
        layout->has_clock ? bt.message_event_borrow_default_clock_snapshot_const(message) : NULL;
    int64_t time;
    if (clock && !bt.clock_snapshot_get_ns_from_origin(clock, &time) && time > reader->time) {
        if (!reader->time && bt.clock_snapshot_get_value(clock) <= (uint64_t)time)
            reader->source.clock_offset = time - (int64_t)bt.clock_snapshot_get_value(clock);
        reader->time = time;
    }
    return (struct event){layout->type, reader->time, layout->has_packets ? cpu_of(event) : 0,
                          reader->values};
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct reader *reader = (struct reader *)source;
    while (find_event(reader, problem)) {
        if (reader->lost && sink->loss)
            sink->loss(sink, reader->lost);
        reader->lost = 0;
        if (reader->has_ended)
            return true;
        struct event event = read_event(reader);
        if (!sink->event(sink, &event))
            return true;
        bt.message_put_ref(reader->messages[reader->next++]);
    }
    return false;
}

static void release(struct event_source *source)
{
    struct reader *reader = (struct reader *)source;
    while (reader->next < reader->count)
        bt.message_put_ref(reader->messages[reader->next++]);
    bt.graph_put_ref(reader->graph);
}

/* Every stream begins before the first event, so all types are known by then. */
struct event_source *ctf_open(const char *folder, struct problem *problem)
{
    const bt_port_output *port;
    bt_graph *graph = babeltrace_open(folder, &port, problem);
    if (!graph)
        return NULL;
    struct reader *reader = (struct reader *)events_create(sizeof *reader);
    reader->source.play = play;
    reader->source.release_resources = release;
    reader->folder = folder;
    reader->graph = graph;
    const bt_component_sink *sink;
    bool ok =
        !bt.graph_add_simple_sink_component(graph, "tscript", NULL, take_messages, NULL, reader, &sink) &&
        babeltrace_connect_sink(graph, port, sink);
    if (!(ok ? find_event(reader, problem) : babeltrace_failed(folder, problem))) {
        events_close(&reader->source);
        return NULL;
    }
    reader->source.start = reader->has_ended ? 0 : read_event(reader).time;
    return &reader->source;
}
