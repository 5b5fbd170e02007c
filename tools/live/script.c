#include "tools/live/script.h"

#include <inttypes.h>

#include "support/report.h"
#include "tools/live/handlers/acceptance.h"
#include "tools/live/handlers/handlers.h"
#include "trace/lttng_names.h"

struct event_type *script_add_type(struct recording_script *script, const char *name, enum domain domain)
{
    struct event_type *type = events_add_type(script->source, name, domain);
    vector_each(field, &script->contexts[domain])
        vector_push(script_arena(script), &type->fields, *field);
    type->context_count = type->fields.count;
    return type;
}

static void add_kernel_extras(struct recording_script *script)
{
    for (enum dump_event event = 0; event < DUMP_EVENTS; event++) {
        const char *name = state_dump_name(event);
        if (event > DUMP_END && !plan_enables(script->plan, RULE_TRACEPOINT, name, name))
            continue;
        struct event_type *type = script_add_type(script, name, DOMAIN_KERNEL);
        for (const struct field *field = state_dump_fields(event); field->name; field++)
            vector_push(script_arena(script), &type->fields, *field);
        script->dump[event] = type;
    }
    uint32_t type;
    uint64_t config;
    vector_each(context, &script->plan->contexts[DOMAIN_KERNEL])
        if (lttng_counter(*context, &type, &config))
            buffer_printf(&script->text, "probe perf.type(%" PRIu32 ").config(%" PRIu64 ").counter(%s) {}\n",
                          type, config, script_string(script_arena(script), *context));
    script_define_target_test(script);
}

bool script_generate(struct recording_script *script, struct problem *problem)
{
    const struct plan *plan = script->plan;
    point_listing *points = arena_array(script_arena(script), point_listing, plan->rules.count);
    bool has_kernel_events = false;
    for (size_t i = 0; i < plan->rules.count; i++) {
        const struct rule *rule = &plan->rules.items[i];
        if (!rule->is_enabled || rule_names_markers(rule))
            continue;
        if (rule->kind == RULE_POINT &&
            !catalogue_list(script->catalogue, rule->pattern, &points[i], problem))
            return false;
        has_kernel_events |= rule->kind != RULE_POINT;
        vector_each(point, &points[i])
            has_kernel_events |= point->needs_kernel;
    }
    script->runs_in_kernel |= has_kernel_events;
    for (enum domain domain = 0; domain < DOMAINS; domain++)
        vector_each(context, &plan->contexts[domain])
            vector_push(script_arena(script), &script->contexts[domain],
                        context_field(script_arena(script), *context));

    buffer_add_text(&script->text, "probe begin {}\n");
    if (has_kernel_events)
        add_kernel_extras(script);
    if (!script_add_calls(script, problem))
        return false;
    vector_each(rule, &plan->rules) {
        if (rule->is_enabled && rule_names_markers(rule))
            script_add_markers(script, rule);
        if (rule->is_enabled && rule->location && !script_add_located(script, rule, problem))
            return false;
        script_add_points(script, rule, points);
    }
    if (!script_add_provided(script, problem) || !script_add_tracepoints(script, problem))
        return false;
    return true;
}

void script_warn_of_filters(const struct recording_script *script)
{
    vector_each(text, &script->unfitting_filters)
        if (!text_list_has(&script->fitting_filters, *text))
            report_warning(
                "the filter '%s' accepts nothing: none of its events has those fields, of those types",
                *text);
}
