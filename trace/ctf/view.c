/* The library's printer needs help on both sides. It shows the text that an empty string has left in its
 * field, so a filter before it ends such strings. And it lets through some bytes that act on a terminal, so
 * what it writes is made printable. */
#include "trace/ctf/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"
#include "support/report.h"
#include "trace/ctf/babeltrace.h"

/* ---- The filter ---- */

static void end_empty_strings(const bt_field *field)
{
    if (!field)
        return;
    bt_field_class_type kind = bt.field_get_class_type(field);
    if (kind == BT_FIELD_CLASS_TYPE_STRING) {
        char *left = (char *)bt.field_string_get_value(field);
        if (*left && !*babeltrace_string(field))
            *left = '\0';
    } else if (kind == BT_FIELD_CLASS_TYPE_STRUCTURE) {
        for (uint64_t i = bt.field_class_structure_get_member_count(bt.field_borrow_class_const(field));
             i-- > 0;)
            end_empty_strings(bt.field_structure_borrow_member_field_by_index_const(field, i));
    } else if (babeltrace_is_a(kind, BT_FIELD_CLASS_TYPE_ARRAY)) {
        for (uint64_t i = bt.field_array_get_length(field); i-- > 0;)
            end_empty_strings(bt.field_array_borrow_element_field_by_index_const(field, i));
    } else if (babeltrace_is_a(kind, BT_FIELD_CLASS_TYPE_VARIANT)) {
        end_empty_strings(bt.field_variant_borrow_selected_option_field_const(field));
    } else if (babeltrace_is_a(kind, BT_FIELD_CLASS_TYPE_OPTION)) {
        end_empty_strings(bt.field_option_borrow_field_const(field));
    }
}

/* The library gives each status one number, whatever the function, so these pass on what they get. */
static bt_message_iterator_class_next_method_status next_messages(bt_self_message_iterator *self,
                                                                  bt_message_array_const messages,
                                                                  uint64_t capacity, uint64_t *count)
{
    bt_message_array_const taken;
    bt_message_iterator_next_status status =
        bt.message_iterator_next(bt.self_message_iterator_get_data(self), &taken, count);
    /* Every iterator has the same capacity. */
    for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < *count && i < capacity; i++) {
        messages[i] = taken[i];
        if (bt.message_get_type(taken[i]) != BT_MESSAGE_TYPE_EVENT)
            continue;
        const bt_event *event = bt.message_event_borrow_event_const(taken[i]);
        if (bt.stream_class_supports_packets(
                bt.stream_borrow_class_const(bt.event_borrow_stream_const(event))))
            end_empty_strings(bt.packet_borrow_context_field_const(bt.event_borrow_packet_const(event)));
        end_empty_strings(bt.event_borrow_common_context_field_const(event));
        end_empty_strings(bt.event_borrow_specific_context_field_const(event));
        end_empty_strings(bt.event_borrow_payload_field_const(event));
    }
    return (bt_message_iterator_class_next_method_status)status;
}

static bt_message_iterator_class_initialize_method_status
begin_iterator(bt_self_message_iterator *self, bt_self_message_iterator_configuration *configuration,
               bt_self_component_port_output *port)
{
    (void)configuration, (void)port;
    bt_self_component_filter *filter =
        (bt_self_component_filter *)bt.self_message_iterator_borrow_component(self);
    bt_message_iterator *upstream = NULL;
    bt_message_iterator_create_from_message_iterator_status status =
        bt.message_iterator_create_from_message_iterator(
            self, bt.self_component_filter_borrow_input_port_by_index(filter, 0), &upstream);
    bt.self_message_iterator_set_data(self, upstream);
    return (bt_message_iterator_class_initialize_method_status)status;
}

static void end_iterator(bt_self_message_iterator *self)
{
    bt.message_iterator_put_ref(bt.self_message_iterator_get_data(self));
}

static bt_component_class_initialize_method_status
add_ports(bt_self_component_filter *self, bt_self_component_filter_configuration *configuration,
          const bt_value *parameters, void *data)
{
    (void)configuration, (void)parameters, (void)data;
    bool ok = !bt.self_component_filter_add_input_port(self, "in", NULL, NULL) &&
              !bt.self_component_filter_add_output_port(self, "out", NULL, NULL);
    return ok ? BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_OK
              : BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_ERROR;
}

/* Puts it after `port`, which becomes the filter's own. */
static bool add_filter(bt_graph *graph, const bt_port_output **port)
{
    bt_message_iterator_class *iterator = bt.message_iterator_class_create(next_messages);
    bool ok = iterator && !bt.message_iterator_class_set_initialize_method(iterator, begin_iterator) &&
              !bt.message_iterator_class_set_finalize_method(iterator, end_iterator);
    bt_component_class_filter *kind = ok ? bt.component_class_filter_create("strings", iterator) : NULL;
    const bt_component_filter *filter;
    ok = kind && !bt.component_class_filter_set_initialize_method(kind, add_ports) &&
         !bt.graph_add_filter_component(graph, kind, "strings", NULL, BT_LOGGING_LEVEL_NONE, &filter) &&
         !bt.graph_connect_ports(graph, *port,
                                 bt.component_filter_borrow_input_port_by_index_const(filter, 0), NULL);
    if (ok)
        *port = bt.component_filter_borrow_output_port_by_index_const(filter, 0);
    bt.component_class_filter_put_ref(kind);
    bt.message_iterator_class_put_ref(iterator);
    return ok;
}

/* ---- The output ---- */

/* Stands in for stdout or stderr, to which the printer writes. */
struct screened_stream {
    FILE **standard, *real;
    struct buffer line, shown;
    uint64_t *skipped; /* so many more events are left out, with the warnings among them */
};

/* Whole lines are passed on, so that no character is cut in two. */
static ssize_t write_screened(void *cookie, const char *bytes, size_t size)
{
    struct screened_stream *stream = cookie;
    const char *last = memrchr(bytes, '\n', size);
    size_t whole = last ? (size_t)(last + 1 - bytes) : 0;
    if (whole) {
        buffer_append(&stream->line, bytes, whole);
        const char *start = stream->line.bytes;
        const char *end = start + stream->line.length;
        for (; *stream->skipped && start < end; start = (const char *)rawmemchr(start, '\n') + 1)
            *stream->skipped -= stream->standard == &stdout;
        printable_add_lines(&stream->shown, start, (size_t)(end - start));
        fwrite(stream->shown.bytes, 1, stream->shown.length, stream->real);
        stream->line.length = stream->shown.length = 0;
    }
    buffer_append(&stream->line, bytes + whole, size - whole);
    return ferror(stream->real) ? 0 : (ssize_t)size;
}

static bool screen_stream(struct screened_stream *stream, FILE **standard, uint64_t *skipped)
{
    *stream = (struct screened_stream){.standard = standard, .real = *standard};
    stream->skipped = skipped;
    FILE *screened = fopencookie(stream, "w", (cookie_io_functions_t){.write = write_screened});
    if (screened) {
        setvbuf(screened, NULL, _IONBF, 0);
        *standard = screened;
    }
    return screened;
}

static void restore_stream(struct screened_stream *stream)
{
    if (*stream->standard != stream->real)
        fclose(*stream->standard);
    *stream->standard = stream->real;
    buffer_free(&stream->line);
    buffer_free(&stream->shown);
}

/* The printer's colours could not be told from a trace's own escapes. */
static bool add_printer(bt_graph *graph, const bt_port_output *port, const bt_plugin *text)
{
    bt_value *parameters = bt.value_map_create();
    const bt_component_sink *sink;
    bool ok = parameters && !bt.value_map_insert_string_entry(parameters, "color", "never") &&
              add_filter(graph, &port) &&
              !bt.graph_add_sink_component(
                  graph, bt.plugin_borrow_sink_component_class_by_name_const(text, "pretty"), "pretty",
                  parameters, BT_LOGGING_LEVEL_NONE, &sink) &&
              babeltrace_connect_sink(graph, port, sink);
    bt.value_put_ref(parameters);
    return ok;
}

static bool view_from(bt_graph *graph, const bt_port_output *port, const char *name, graph_runner *run,
                      uint64_t skipped, struct problem *problem)
{
    const bt_plugin *text = babeltrace_plugin("text", problem);
    struct screened_stream events;
    struct screened_stream warnings;
    bool is_screened = screen_stream(&events, &stdout, &skipped);
    is_screened &= screen_stream(&warnings, &stderr, &skipped);
    bool ok = text && ((is_screened && add_printer(graph, port, text)) || babeltrace_failed(name, problem)) &&
              run(graph, name, problem);
    /* The printer closes its stream as it goes, unless that is still the standard output. */
    bt.graph_put_ref(graph);
    restore_stream(&warnings);
    restore_stream(&events);
    return ok;
}

bool ctf_view_graph(bt_graph *graph, const bt_port_output *port, const char *name, graph_runner *run,
                    struct problem *problem)
{
    return view_from(graph, port, name, run, 0, problem);
}

static bool run_to_end(bt_graph *graph, const char *folder, struct problem *problem)
{
    if (bt.graph_run(graph))
        return babeltrace_failed(folder, problem);
    if (babeltrace_has_error()) {
        free(babeltrace_take_cause(NULL));
        report_warning("the trace in '%s' is damaged: a stream ends in the middle of an event", folder);
    }
    return true;
}

bool ctf_view(const char *folder, uint64_t skipped, struct problem *problem)
{
    const bt_port_output *port;
    bt_graph *graph = babeltrace_open(folder, &port, problem);
    return graph && view_from(graph, port, folder, run_to_end, skipped, problem);
}
