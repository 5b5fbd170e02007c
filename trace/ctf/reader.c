/* Fields are flattened: `a.b` becomes `a_b`, and a short array `a_0`, `a_1` and so on. Arrays and sequences
 * of numbers are also kept whole. Variants, and other arrays that are long or of varying length, are left out
 * unless they are text. */
#include "trace/ctf/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "support/buffer.h"
#include "support/map.h"
#include "support/report.h"
#include "trace/number_map.h"

enum {
    MAX_DEPTH = 4,
    MAX_ELEMENTS = 16,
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
    bt_field_class_type kind; /* of an array, that of its elements */
};

struct layout {
    struct event_type *type;
    VECTOR(struct route) routes, array_routes;
    bool has_clock, has_packets;
};

struct reader {
    struct event_source source;
    const char *folder;
    bt_graph *graph;
    bt_message_array_const messages;
    uint64_t count, next;
    bool has_ended, has_warned;
    uint64_t lost;
    struct number_map layouts; /* by the address of the library's event class */
    struct map alike;          /* a live session's layouts, by their descriptions */
    int64_t time;
    struct field_value values[MAX_READ_VALUES];
    struct buffer elements; /* of the event's arrays */
};

/* False unless it is a number or a string. */
static bool describe_scalar(const bt_field_class *shape, const char *name, struct field *field)
{
    bt_field_class_type kind = bt.field_class_get_type(shape);
    *field = (struct field){.name = name, .kind = FIELD_STRING};
    if (babeltrace_is_a(kind, BT_FIELD_CLASS_TYPE_INTEGER)) {
        field->kind =
            babeltrace_is_a(kind, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER) ? FIELD_SIGNED : FIELD_UNSIGNED;
        field->size = (uint8_t)((bt.field_class_integer_get_field_value_range(shape) + 7) / 8);
        field->is_hex = bt.field_class_integer_get_preferred_display_base(shape) ==
                        BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL;
    } else if (babeltrace_is_a(kind, BT_FIELD_CLASS_TYPE_REAL)) {
        field->kind = FIELD_FLOAT;
        field->size = sizeof(double);
    }
    return field->kind != FIELD_STRING || kind == BT_FIELD_CLASS_TYPE_STRING;
}

static void add_array(struct arena *arena, struct layout *layout, const bt_field_class *shape,
                      const char *name, struct route route)
{
    const bt_field_class *element = bt.field_class_array_borrow_element_field_class_const(shape);
    uint64_t count =
        route.kind == BT_FIELD_CLASS_TYPE_STATIC_ARRAY ? bt.field_class_array_static_get_length(shape) : 0;
    struct field_array array = {.place = layout->routes.count,
                                .flat_count = count > MAX_ELEMENTS || route.depth == MAX_DEPTH ? 0 : count,
                                .is_context = route.scope != SCOPE_PAYLOAD};
    if (!describe_scalar(element, name, &array.element) || array.element.kind == FIELD_STRING ||
        event_type_value_count(layout->type) + array.flat_count >= MAX_READ_VALUES)
        return;
    route.kind = bt.field_class_get_type(element);
    vector_push(arena, &layout->array_routes, route);
    vector_push(arena, &layout->type->arrays, array);
}

static void add_fields(struct arena *arena, struct layout *layout, const bt_field_class *shape,
                       const char *name, struct route route)
{
    route.kind = bt.field_class_get_type(shape);
    if (babeltrace_is_a(route.kind, BT_FIELD_CLASS_TYPE_ARRAY))
        add_array(arena, layout, shape, name, route);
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
    struct field field;
    if (describe_scalar(shape, name, &field) && event_type_value_count(layout->type) < MAX_READ_VALUES) {
        vector_push(arena, &layout->routes, route);
        vector_push(arena, &layout->type->fields, field);
    }
}

/* It lasts as long as the trace. */
static const char *environment_text(const bt_trace *trace, const char *name)
{
    const bt_value *value = bt.trace_borrow_environment_entry_value_by_name_const(trace, name);
    return value && bt.value_get_type(value) == BT_VALUE_TYPE_STRING ? bt.value_string_get(value) : "";
}

static const struct arch *machine_of(const bt_trace *trace)
{
    const char *name = environment_text(trace, "tscript_machine");
    if (*name)
        return arch_by_name(name);
    return *environment_text(trace, "tscript_version") ? ARCHES[0] : NULL;
}

/* `type` has its name and its domain. */
static struct layout *make_layout(struct arena *arena, struct event_type *type,
                                  const bt_stream_class *stream_class, const bt_event_class *kind)
{
    struct layout *layout = arena_new(arena, struct layout);
    layout->type = type;
    type->id = bt.event_class_get_id(kind);
    layout->has_clock = bt.stream_class_borrow_default_clock_class_const(stream_class);
    layout->has_packets = bt.stream_class_supports_packets(stream_class);
    const bt_field_class *shapes[SCOPES] = {
        bt.stream_class_borrow_event_common_context_field_class_const(stream_class),
        bt.event_class_borrow_specific_context_field_class_const(kind),
        bt.event_class_borrow_payload_field_class_const(kind)};
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        type->context_count = layout->routes.count;
        if (shapes[scope])
            add_fields(arena, layout, shapes[scope], "", (struct route){.scope = scope});
    }
    return layout;
}

/* Two layouts that have the same description can stand in for each other. */
static const char *describe_layout(struct arena *arena, const struct layout *layout)
{
    const struct event_type *type = layout->type;
    struct buffer text = {0};
    buffer_printf(&text, "%s %d %d %d", type->name, type->domain, layout->has_clock, layout->has_packets);
    for (size_t i = 0; i < event_type_value_count(type); i++) {
        size_t count = type->fields.count;
        const struct field *field =
            i < count ? &type->fields.items[i] : &type->arrays.items[i - count].element;
        const struct route *route =
            i < count ? &layout->routes.items[i] : &layout->array_routes.items[i - count];
        buffer_printf(&text, "\n%s %d %d %d %" PRIu64 " %d", field->name, i < count, field->size,
                      field->is_hex, (uint64_t)route->kind, route->scope);
        for (unsigned step = 0; step < route->depth; step++)
            buffer_printf(&text, " %d:%" PRIu64, route->steps[step].is_element, route->steps[step].index);
    }
    return buffer_finish(&text, arena);
}

/* With buffers for each process, a live session declares the same types for every program that starts. */
static struct layout *layout_for(struct reader *reader, const bt_stream_class *stream_class,
                                 const bt_event_class *kind, enum domain domain)
{
    struct event_source *source = &reader->source;
    const char *name = bt.event_class_get_name(kind) ? bt.event_class_get_name(kind) : "";
    struct arena scratch = {0};
    struct event_type trial = {.name = name, .domain = domain};
    const char *description =
        source->is_relayed ? describe_layout(&scratch, make_layout(&scratch, &trial, stream_class, kind))
                           : NULL;
    struct layout *layout = description ? map_get(&reader->alike, description) : NULL;
    if (!layout) {
        layout = make_layout(&source->arena, events_add_type(source, name, domain), stream_class, kind);
        if (description)
            map_put(&source->arena, &reader->alike, arena_printf(&source->arena, "%s", description), layout);
    }
    arena_free(&scratch);
    return layout;
}

static void add_environment(struct reader *reader, const bt_trace *trace)
{
    struct event_source *source = &reader->source;
    const bt_value *target = bt.trace_borrow_environment_entry_value_by_name_const(trace, "tscript_target");
    if (target && bt.value_get_type(target) == BT_VALUE_TYPE_SIGNED_INTEGER)
        source->target = bt.value_integer_signed_get(target);
    source->is_target_only |= strcmp(environment_text(trace, "tscript_scope"), "target") == 0;
    if (!*source->host && *environment_text(trace, "hostname"))
        source->host = arena_printf(&source->arena, "%s", environment_text(trace, "hostname"));
    if (!*source->release && *environment_text(trace, "kernel_release"))
        source->release = arena_printf(&source->arena, "%s", environment_text(trace, "kernel_release"));
    source->machine = source->machine ? source->machine : machine_of(trace);
    if (source->is_relayed && !reader->has_warned &&
        strcmp(environment_text(trace, "tracer_buffering_scheme"), "pid") == 0) {
        reader->has_warned = true;
        report_warning(
            "this session has buffers for each process, and libbabeltrace2 may miss a program that starts "
            "while the others are idle; leave out --buffers-pid");
    }
}

static void add_stream(struct reader *reader, const bt_stream *stream)
{
    const bt_trace *trace = bt.stream_borrow_trace_const(stream);
    const bt_stream_class *stream_class = bt.stream_borrow_class_const(stream);
    enum domain domain =
        strcmp(environment_text(trace, "domain"), "kernel") == 0 ? DOMAIN_KERNEL : DOMAIN_USER;
    add_environment(reader, trace);
    for (uint64_t i = 0; i < bt.stream_class_get_event_class_count(stream_class); i++) {
        const bt_event_class *kind = bt.stream_class_borrow_event_class_by_index_const(stream_class, i);
        if (!number_map_find(&reader->layouts, (uintptr_t)kind))
            number_map_add(&reader->source.arena, &reader->layouts, (uintptr_t)kind,
                           layout_for(reader, stream_class, kind, domain));
    }
}

/* The library frees the classes of a program that has ended, and others may then get their addresses. */
static void forget_stream(struct reader *reader, const bt_stream *stream)
{
    const bt_stream_class *stream_class = bt.stream_borrow_class_const(stream);
    for (uint64_t i = 0; i < bt.stream_class_get_event_class_count(stream_class); i++)
        number_map_remove(&reader->layouts,
                          (uintptr_t)bt.stream_class_borrow_event_class_by_index_const(stream_class, i));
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

static void note_time(struct reader *reader, const bt_clock_snapshot *clock)
{
    int64_t time;
    if (bt.clock_snapshot_get_ns_from_origin(clock, &time) || time <= reader->time)
        return;
    if (!reader->time && bt.clock_snapshot_get_value(clock) <= (uint64_t)time)
        reader->source.clock_offset = time - (int64_t)bt.clock_snapshot_get_value(clock);
    reader->time = time;
}

static void note_message(struct reader *reader, const bt_message *message, bt_message_type kind)
{
    uint64_t count;
    if (kind == BT_MESSAGE_TYPE_STREAM_BEGINNING)
        add_stream(reader, bt.message_stream_beginning_borrow_stream_const(message));
    else if (kind == BT_MESSAGE_TYPE_STREAM_END && reader->source.is_relayed)
        forget_stream(reader, bt.message_stream_end_borrow_stream_const(message));
    else if (kind == BT_MESSAGE_TYPE_MESSAGE_ITERATOR_INACTIVITY)
        note_time(reader, bt.message_message_iterator_inactivity_borrow_clock_snapshot_const(message));
    else if (kind == BT_MESSAGE_TYPE_DISCARDED_EVENTS &&
             bt.message_discarded_events_get_count(message, &count))
        reader->lost += count;
}

/* Goes through the messages at hand until `next` is an event. False if they have none. */
static bool has_event(struct reader *reader)
{
    for (; reader->next < reader->count; reader->next++) {
        const bt_message *message = reader->messages[reader->next];
        bt_message_type kind = bt.message_get_type(message);
        if (kind == BT_MESSAGE_TYPE_EVENT)
            return true;
        note_message(reader, message, kind);
        bt.message_put_ref(message);
    }
    return false;
}

/* Goes on until `next` is an event, or the trace has ended. */
static bool find_event(struct reader *reader, struct problem *problem)
{
    while (!reader->has_ended && !has_event(reader)) {
        bt_graph_run_once_status status = bt.graph_run_once(reader->graph);
        bool has_failed = status < 0 || babeltrace_has_error();
        reader->has_ended = status == BT_GRAPH_RUN_ONCE_STATUS_END || has_failed;
        if (has_failed)
            return babeltrace_failed(reader->folder, problem);
    }
    return true;
}

static const bt_field *follow(const bt_field *field, const struct route *route)
{
    for (unsigned i = 0; i < route->depth; i++)
        field = route->steps[i].is_element
                    ? bt.field_array_borrow_element_field_by_index_const(field, route->steps[i].index)
                    : bt.field_structure_borrow_member_field_by_index_const(field, route->steps[i].index);
    return field;
}

static struct field_value read_value(const bt_field *field, const struct route *route)
{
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

static void read_arrays(struct reader *reader, const struct layout *layout, const bt_field *const *scopes)
{
    struct field_value *values = reader->values + layout->routes.count;
    reader->elements.length = 0;
    for (size_t i = 0; i < layout->array_routes.count; i++) {
        const struct route *route = &layout->array_routes.items[i];
        const bt_field *array = follow(scopes[route->scope], route);
        uint64_t count = bt.field_array_get_length(array);
        int64_t *elements = buffer_extend(&reader->elements, count * sizeof *elements);
        for (uint64_t j = 0; j < count; j++)
            elements[j] =
                read_value(bt.field_array_borrow_element_field_by_index_const(array, j), route).number;
        values[i].number = (int64_t)(count * sizeof *elements);
    }
    /* The buffer moves as it grows. */
    for (size_t i = 0, at = 0; i < layout->array_routes.count; at += (size_t)values[i++].number)
        values[i].text = reader->elements.bytes + at;
}

static struct event read_event(struct reader *reader)
{
    const bt_message *message = reader->messages[reader->next];
    const bt_event *event = bt.message_event_borrow_event_const(message);
    uintptr_t kind = (uintptr_t)bt.event_borrow_class_const(event);
    const struct layout *layout = number_map_find(&reader->layouts, kind);
    /* A live session declares more types as programs start. */
    if (!layout) {
        add_stream(reader, bt.event_borrow_stream_const(event));
        layout = number_map_find(&reader->layouts, kind);
    }
    const bt_field *scopes[SCOPES] = {bt.event_borrow_common_context_field_const(event),
                                      bt.event_borrow_specific_context_field_const(event),
                                      bt.event_borrow_payload_field_const(event)};
    for (size_t i = 0; i < layout->routes.count; i++) {
        const struct route *route = &layout->routes.items[i];
        reader->values[i] = read_value(follow(scopes[route->scope], route), route);
    }
    read_arrays(reader, layout, scopes);
    if (layout->has_clock)
        note_time(reader, bt.message_event_borrow_default_clock_snapshot_const(message));
    return (struct event){layout->type, reader->time, layout->has_packets ? cpu_of(event) : 0,
                          reader->values};
}

static void pass_loss(struct reader *reader, struct sink *sink)
{
    if (reader->lost && sink->loss)
        sink->loss(sink, reader->lost);
    reader->lost = 0;
}

static bool pass_event(struct reader *reader, struct sink *sink)
{
    pass_loss(reader, sink);
    struct event event = read_event(reader);
    bool goes_on = sink->event(sink, &event);
    bt.message_put_ref(reader->messages[reader->next++]);
    return goes_on;
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct reader *reader = (struct reader *)source;
    while (find_event(reader, problem)) {
        if (reader->has_ended)
            pass_loss(reader, sink);
        if (reader->has_ended || !pass_event(reader, sink))
            return true;
    }
    return false;
}

static void release(struct event_source *source)
{
    struct reader *reader = (struct reader *)source;
    while (reader->next < reader->count)
        bt.message_put_ref(reader->messages[reader->next++]);
    bt.graph_put_ref(reader->graph);
    buffer_free(&reader->elements);
}

static struct reader *create(bt_graph *graph)
{
    struct reader *reader = (struct reader *)events_create(sizeof *reader);
    reader->source.release_resources = release;
    reader->graph = graph;
    return reader;
}

static bool add_sink(struct reader *reader, const bt_port_output *port)
{
    const bt_component_sink *sink;
    return !bt.graph_add_simple_sink_component(reader->graph, "tscript", NULL, take_messages, NULL, reader,
                                               &sink) &&
           babeltrace_connect_sink(reader->graph, port, sink);
}

/* Every stream begins before the first event, so all types are known by then. */
struct event_source *ctf_open(const char *folder, struct problem *problem)
{
    const bt_port_output *port;
    bt_graph *graph = babeltrace_open(folder, &port, problem);
    if (!graph)
        return NULL;
    struct reader *reader = create(graph);
    reader->source.play = play;
    reader->folder = folder;
    if (!(add_sink(reader, port) ? find_event(reader, problem) : babeltrace_failed(folder, problem))) {
        events_close(&reader->source);
        return NULL;
    }
    reader->source.start = reader->has_ended ? 0 : read_event(reader).time;
    return &reader->source;
}

struct event_source *ctf_connect(bt_graph *graph, const bt_port_output *port)
{
    struct reader *reader = create(graph);
    reader->source.is_relayed = true;
    if (add_sink(reader, port))
        return &reader->source;
    events_close(&reader->source);
    return NULL;
}

void ctf_deliver(struct event_source *source, struct sink *sink)
{
    struct reader *reader = (struct reader *)source;
    while (has_event(reader))
        pass_event(reader, sink);
    pass_loss(reader, sink);
    source->progress = reader->time;
}
