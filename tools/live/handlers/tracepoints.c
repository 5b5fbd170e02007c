/* The probes for the kernel's tracepoints. */
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "debuginfo/trace_format.h"
#include "tools/live/handlers/handlers.h"
#include "tools/live/handlers/writing.h"
#include "trace/lttng_names.h"

/* Of one rule's tracepoints. The kernel takes tens of milliseconds to let go of each one's record. */
enum {
    MOST_WITH_FIELDS = 200
};

static const char *expression_for(struct arena *arena, const struct tracepoint_field *field)
{
    if (field->formula)
        return field->formula;
    const char *place = arena_printf(arena, "@choose_defined(%s, 0)", field->place);
    if (field->field.kind == FIELD_STRING)
        return arena_printf(arena, "kernel_string(%s, \"\")", place);
    return field->shift ? arena_printf(arena, "%s + %" PRId64, place, field->shift) : place;
}

static void add_tracepoint(struct recording_script *script, const struct listed_point *tracepoint,
                           const char *name, const rule_list *rules, struct kernel *kernel)
{
    const struct tracepoint *known = lttng_tracepoint(tracepoint->name);
    struct event_type *type = script_add_type(script, name, DOMAIN_KERNEL);
    struct record_values values = {0};
    for (const struct tracepoint_field *field = known ? known->fields : NULL; field && field->field.name;
         field++)
        script_add_field(script, type, &values, field->field, expression_for(script_arena(script), field));
    for (size_t i = 0; !known && i < tracepoint->variables.count; i++)
        script_add_variable(script, type, &values, &tracepoint->variables.items[i]);
    trace_field_list own =
        kernel && !known
            ? trace_format_fields(script_arena(script), kernel_tracepoint_format(kernel, tracepoint->name))
            : (trace_field_list){0};
    vector_each(field, &own) {
        enum field_kind kind = field->form >= TRACE_TEXT ? FIELD_STRING
                               : field->is_signed        ? FIELD_SIGNED
                                                         : FIELD_UNSIGNED;
        const char *variable = arena_printf(script_arena(script), "$%s", field->name);
        if (event_type_field(type, field->name) == NO_FIELD &&
            !probe_variables_have(&tracepoint->variables, variable))
            script_add_field(
                script, type, &values,
                (struct field){field->name, kind, sizeof(int64_t), field->form == TRACE_POINTER, NULL},
                variable);
    }
    bool is_optional = true;
    vector_each(rule, rules)
        is_optional &= text_is_glob((*rule)->pattern);
    /* Of those that a wildcard matches, the kernel may refuse some. */
    buffer_printf(&script->text, "probe kernel.trace(\"%s\")%s {\n", tracepoint->name,
                  is_optional ? "?" : "");
    script_test_target(script, known ? known->tasks : NULL);
    script_finish_handler(script, type, rules, true, &values);
}

static size_t count_matches(const point_listing *all, const struct rule *rule)
{
    size_t count = 0;
    vector_each(tracepoint, all)
        count += fnmatch(rule->pattern, tracepoint->name, 0) == 0;
    return count;
}

bool script_add_tracepoints(struct recording_script *script, struct problem *problem)
{
    bool has_rules = false;
    vector_each(rule, &script->plan->rules)
        has_rules |= rule->kind == RULE_TRACEPOINT && rule->is_enabled;
    const point_listing *all =
        has_rules ? catalogue_tracepoints(script->catalogue, problem) : &(point_listing){0};
    if (!all)
        return false;
    struct kernel kernel;
    kernel_init(&kernel, script_arena(script), NULL, NULL);
    kernel_set_host(&kernel, script->host);
    vector_each(tracepoint, all) {
        const char *name = lttng_event_name(script_arena(script), tracepoint->name);
        rule_list rules =
            plan_accepting(script_arena(script), script->plan,
                           (struct event_identity){RULE_TRACEPOINT, name, tracepoint->name, LEVEL_NONE});
        /* System calls have events of their own. */
        bool is_wanted = rules.count && fnmatch("sys_e[nx]*", name, 0) != 0;
        bool has_fields = false;
        vector_each(rule, &rules) {
            is_wanted |= strcmp((*rule)->pattern, name) == 0;
            has_fields |= count_matches(all, *rule) <= MOST_WITH_FIELDS;
        }
        if (is_wanted)
            add_tracepoint(script, tracepoint, name, &rules, has_fields ? &kernel : NULL);
    }
    return true;
}
