/* The probes for aliases and other points, and for the locations of --probe, --function and
 * --userspace-probe. */
#include <string.h>

#include "tools/live/handlers/acceptance.h"
#include "tools/live/handlers/handlers.h"
#include "tools/live/rules/locations.h"

/* `head` is what stands between `probe` and the handler. */
static void add_point(struct recording_script *script, const struct listed_point *point,
                      const rule_list *rules, const char *head)
{
    struct event_type *type =
        script_add_type(script, point->name, point->needs_kernel ? DOMAIN_KERNEL : DOMAIN_USER);
    struct record_values values = {0};
    /* An alias's own variables say all that its point's do, and better. */
    bool has_own = point->variables.count && *point->variables.items[0].name != '$';
    vector_each(variable, &point->variables)
        if (!has_own || *variable->name != '$')
            script_add_variable(script, type, &values, variable);
    buffer_printf(&script->text, "probe %s {\n", head);
    if (point->needs_kernel)
        script_test_target(script, NULL);
    script_finish_handler(script, type, rules, point->is_tracepoint, &values);
}

static rule_list rules_for_point(const struct recording_script *script, const struct listed_point *point,
                                 const point_listing *all)
{
    const struct plan *plan = script->plan;
    struct event_identity event = {RULE_POINT, point->name, NULL,
                                   point->needs_kernel ? LEVEL_NONE : LEVEL_DEFAULT};
    rule_list rules = {0};
    for (size_t i = 0; i < plan->rules.count; i++)
        vector_each(listed, &all[i])
            if (strcmp(listed->name, point->name) == 0 &&
                plan_rule_enables(plan, &plan->rules.items[i], event))
                vector_push(script_arena(script), &rules, &plan->rules.items[i]);
    return rules;
}

/* Of the aliases that a wildcard matches, a program may lack some, but to lack all is an error. So they are
 * joined under one alias, which is then probed. */
void script_add_points(struct recording_script *script, const struct rule *rule, const point_listing *all)
{
    const point_listing *points = &all[rule - script->plan->rules.items];
    struct arena *arena = script_arena(script);
    bool is_optional = script->may_match_nothing || points->count > 1;
    bool joins = !script->may_match_nothing && points->count > 1;
    vector_each(point, points)
        joins &= point->is_provisional;
    text_list joined = {0};
    vector_each(point, points) {
        rule_list rules = events_find_type(script->source, point->name) ? (rule_list){0}
                                                                        : rules_for_point(script, point, all);
        if (!rules.count)
            continue;
        if (joins)
            vector_push(arena, &joined, arena_printf(arena, "__event%zu", script->emissions.count));
        add_point(script, point, &rules,
                  joins ? arena_printf(arena, "%s = %s", vector_last(&joined), point->name)
                        : arena_printf(arena, "%s%s", point->name, is_optional ? "?" : ""));
    }
    const char *name = script_string(script_arena(script), rule->pattern);
    if (joined.count)
        buffer_printf(&script->text, "probe events(%s) = %s {}\nprobe events(%s) {}\n", name,
                      text_list_join(arena, &joined, ", "), name);
}

/* `parent` is NULL for an event that has only its own address. */
static void add_located(struct recording_script *script, const rule_list *rules, const char *name,
                        const char *point, const char *address, const char *parent)
{
    struct event_type *type = script_add_type(script, name, DOMAIN_KERNEL);
    struct record_values values = {0};
    struct field field = {.name = "ip", .kind = FIELD_UNSIGNED, .size = sizeof(uint64_t), .is_hex = true};
    script_add_field(script, type, &values, field, address);
    field.name = "parent_ip";
    if (parent)
        script_add_field(script, type, &values, field, parent);
    buffer_printf(&script->text, "probe %s {\n", point);
    script_test_target(script, NULL);
    script_finish_handler(script, type, rules, false, &values);
}

bool script_add_located(struct recording_script *script, const struct rule *rule, struct problem *problem)
{
    struct arena *arena = script_arena(script);
    rule_list rules = plan_accepting(arena, script->plan,
                                     (struct event_identity){rule->kind, rule->pattern, NULL, LEVEL_NONE});
    struct location location;
    if (!rules.count || vector_last(&rules) != rule)
        return true;
    if (!location_parse(arena, rule, &location, problem))
        return false;
    const char *point = location_point(arena, &location);
    if (rule->kind != RULE_FUNCTION) {
        add_located(script, &rules, rule->pattern, point, location.path ? "uaddr()" : "addr()", NULL);
        return true;
    }
    add_located(script, &rules, arena_printf(arena, "%s_entry", rule->pattern), point, "addr()",
                "caller_addr()");
    add_located(script, &rules, arena_printf(arena, "%s_exit", rule->pattern),
                arena_printf(arena, "%s.return", point), "addr()", "caller_addr()");
    return true;
}
