/* What the files that write a recording's probes share. Each writes `probe ... {` to the script's text, then
 * the tests of acceptance.h, and then a call of script_emit(). */
#pragma once

#include "tools/live/script.h"

/* The arguments of one printf call. A zeroed one is empty. */
struct record_values {
    struct buffer directives, expressions;
    computed_field_list fields; /* those that script_add_field() was given */
};

static inline struct arena *script_arena(const struct recording_script *script)
{
    return &script->source->arena;
}

void script_add_value(struct record_values *values, enum field_kind kind, const char *expression);
/* Adds it to the type too. */
void script_add_field(struct recording_script *script, struct event_type *type, struct record_values *values,
                      struct field field, const char *expression);
/* The same for a probe's variable. A struct that is passed by value is left out. */
void script_add_variable(struct recording_script *script, struct event_type *type,
                         struct record_values *values, const struct probe_variable *variable);
/* As context_expression(), but for the runtime that the script is for. */
const char *script_context(const struct recording_script *script, enum domain domain, const char *name);
/* The expression for the number of a hit's CPU. */
const char *script_cpu(const struct recording_script *script);

/* Writes the statement that sends a record. Consumes `own`. */
void script_emit(struct recording_script *script, struct emission emission, struct record_values *own);
/* Writes the rest of a handler whose event has just the fields in `values`: the tests of these rules, the
 * record, and the closing brace. */
void script_finish_handler(struct recording_script *script, const struct event_type *type,
                           const rule_list *rules, bool is_tracepoint, struct record_values *values);

/* Where only a target's kernel events are kept, writes the statement that leaves the others. `tasks` are
 * those that the event is about. It may be NULL, or have NULL in it. */
void script_test_target(struct recording_script *script, const char *const tasks[2]);
/* Writes the function that this test calls. */
void script_define_target_test(struct recording_script *script);
