/* libbabeltrace2, which is loaded only when a trace is read: it brings glib and plugins with it, and scripts
 * should not wait for those. Its function bt_NAME is called as bt.NAME. */
#pragma once

#include <babeltrace2/babeltrace.h>

#include "support/problem.h"

/* clang-format off */
#define BABELTRACE_FUNCTIONS(F) \
    F(clock_snapshot_get_ns_from_origin) \
    F(clock_snapshot_get_value) \
    F(component_class_filter_create) \
    F(component_class_filter_put_ref) \
    F(component_class_filter_set_initialize_method) \
    F(component_filter_borrow_input_port_by_index_const) \
    F(component_filter_borrow_output_port_by_index_const) \
    F(component_filter_get_input_port_count) \
    F(component_sink_borrow_input_port_by_index_const) \
    F(component_source_borrow_output_port_by_index_const) \
    F(component_source_get_output_port_count) \
    F(current_thread_move_error) \
    F(current_thread_take_error) \
    F(error_borrow_cause_by_index) \
    F(error_cause_get_message) \
    F(error_get_cause_count) \
    F(error_release) \
    F(event_borrow_class_const) \
    F(event_borrow_common_context_field_const) \
    F(event_borrow_packet_const) \
    F(event_borrow_payload_field_const) \
    F(event_borrow_specific_context_field_const) \
    F(event_borrow_stream_const) \
    F(event_class_borrow_payload_field_class_const) \
    F(event_class_borrow_specific_context_field_class_const) \
    F(event_class_get_id) \
    F(event_class_get_name) \
    F(field_array_borrow_element_field_by_index_const) \
    F(field_array_get_length) \
    F(field_borrow_class_const) \
    F(field_class_array_borrow_element_field_class_const) \
    F(field_class_array_static_get_length) \
    F(field_class_get_type) \
    F(field_class_integer_get_field_value_range) \
    F(field_class_integer_get_preferred_display_base) \
    F(field_class_structure_borrow_member_by_index_const) \
    F(field_class_structure_get_member_count) \
    F(field_class_structure_member_borrow_field_class_const) \
    F(field_class_structure_member_get_name) \
    F(field_get_class_type) \
    F(field_integer_signed_get_value) \
    F(field_integer_unsigned_get_value) \
    F(field_option_borrow_field_const) \
    F(field_real_double_precision_get_value) \
    F(field_real_single_precision_get_value) \
    F(field_string_get_length) \
    F(field_string_get_value) \
    F(field_structure_borrow_member_field_by_index_const) \
    F(field_structure_borrow_member_field_by_name_const) \
    F(field_variant_borrow_selected_option_field_const) \
    F(get_maximal_mip_version) \
    F(graph_add_filter_component) \
    F(graph_add_simple_sink_component) \
    F(graph_add_sink_component) \
    F(graph_add_source_component) \
    F(graph_connect_ports) \
    F(graph_create) \
    F(graph_put_ref) \
    F(graph_run) \
    F(graph_run_once) \
    F(message_discarded_events_get_count) \
    F(message_event_borrow_default_clock_snapshot_const) \
    F(message_event_borrow_event_const) \
    F(message_get_type) \
    F(message_iterator_class_create) \
    F(message_iterator_class_put_ref) \
    F(message_iterator_class_set_finalize_method) \
    F(message_iterator_class_set_initialize_method) \
    F(message_iterator_create_from_message_iterator) \
    F(message_iterator_next) \
    F(message_iterator_put_ref) \
    F(message_message_iterator_inactivity_borrow_clock_snapshot_const) \
    F(message_put_ref) \
    F(message_stream_beginning_borrow_stream_const) \
    F(message_stream_end_borrow_stream_const) \
    F(packet_borrow_context_field_const) \
    F(plugin_borrow_filter_component_class_by_name_const) \
    F(plugin_borrow_sink_component_class_by_name_const) \
    F(plugin_borrow_source_component_class_by_name_const) \
    F(plugin_find) \
    F(plugin_find_all_from_file) \
    F(plugin_get_ref) \
    F(plugin_set_borrow_plugin_by_index_const) \
    F(plugin_set_put_ref) \
    F(query_executor_create) \
    F(query_executor_put_ref) \
    F(query_executor_query) \
    F(self_component_filter_add_input_port) \
    F(self_component_filter_add_output_port) \
    F(self_component_filter_borrow_input_port_by_index) \
    F(self_message_iterator_borrow_component) \
    F(self_message_iterator_get_data) \
    F(self_message_iterator_set_data) \
    F(stream_borrow_class_const) \
    F(stream_borrow_trace_const) \
    F(stream_class_borrow_default_clock_class_const) \
    F(stream_class_borrow_event_class_by_index_const) \
    F(stream_class_borrow_event_common_context_field_class_const) \
    F(stream_class_get_event_class_count) \
    F(stream_class_supports_packets) \
    F(trace_borrow_environment_entry_value_by_name_const) \
    F(value_array_append_string_element) \
    F(value_array_borrow_element_by_index_const) \
    F(value_array_get_length) \
    F(value_get_type) \
    F(value_integer_signed_get) \
    F(value_integer_unsigned_get) \
    F(value_map_borrow_entry_value_const) \
    F(value_map_create) \
    F(value_map_insert_empty_array_entry) \
    F(value_map_insert_string_entry) \
    F(value_put_ref) \
    F(value_string_get)
/* clang-format on */

#define BABELTRACE_POINTER(name) __typeof__(bt_##name) *name;

extern struct babeltrace {
    BABELTRACE_FUNCTIONS(BABELTRACE_POINTER)
} bt;

/* A graph that merges all the CTF traces in or below a folder by time, and the port that they come out of.
 * NULL on failure. */
bt_graph *babeltrace_open(const char *folder, const bt_port_output **port, struct problem *problem);
/* Also loads the library, so it comes before any other use of that. NULL on failure. */
const bt_plugin *babeltrace_plugin(const char *name, struct problem *problem);
/* Describes the library's last error. Is always false. */
bool babeltrace_failed(const char *folder, struct problem *problem);
/* Version 2.0 takes an event that runs past the end of its file for the stream's end. It leaves an error
 * behind, for which it would abort at the graph's next step. */
bool babeltrace_has_error(void);
/* Takes that error, and returns its deepest cause as the library words it. */
char *babeltrace_take_cause(struct arena *arena);
/* The same cause for a user, as what is wrong with a trace. */
const char *babeltrace_reword(struct arena *arena, const char *cause);
/* Adds a source of the plugin "ctf" with one input. NULL on failure. */
const bt_component_source *babeltrace_add_source(bt_graph *graph, const bt_plugin *ctf, const char *kind,
                                                 const char *input);
bool babeltrace_connect_sink(bt_graph *graph, const bt_port_output *port, const bt_component_sink *sink);

static inline bool babeltrace_is_a(bt_field_class_type kind, bt_field_class_type family)
{
    return (kind & family) == family;
}

/* Version 2.0 of the library uses fields again, and for an empty string it only sets the length. */
static inline const char *babeltrace_string(const bt_field *field)
{
    return bt.field_string_get_length(field) ? bt.field_string_get_value(field) : "";
}
