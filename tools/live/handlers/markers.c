/* The probes for markers, and for tracef, which is one.
 *
 * Which markers there are is known only as programs are met. So each rule has a probe, and the recorder drops
 * the records of a rule that does not stand for their marker. Where several rules with filters do, a handler
 * leaves a hit to a later rule that accepts it too. */
#include <fnmatch.h>
#include <string.h>

#include "tools/live/handlers/acceptance.h"
#include "tools/live/handlers/handlers.h"
#include "trace/lttng_names.h"

static void add_tracef(struct recording_script *script, const rule_list *rules, bool is_optional)
{
    struct arena *arena = script_arena(script);
    struct event_type *type = script_add_type(script, TRACEF_EVENT, DOMAIN_USER);
    struct record_values values = {0};
    struct field length = {.name = "_msg_length", .kind = FIELD_UNSIGNED, .size = sizeof(uint32_t)};
    vector_push(arena, &type->fields, length);
    script_add_field(script, type, &values, (struct field){.name = "msg", .kind = FIELD_STRING},
                     "user_string($$bits1)");
    vector_push(arena, &values.fields, (struct computed_field){length, "strlen(user_string($$bits1))"});
    struct field_resolver fields = resolver_of_fields(values.fields);
    buffer_printf(&script->text, "probe process.provider(\"lttng_ust_tracef\").mark(\"event\")%s {\n",
                  is_optional ? "?" : "");
    script_test_hit(script, DOMAIN_USER, rules, &fields.resolver);
    script_emit(script, (struct emission){.kind = EMITS_TRACEF, .domain = DOMAIN_USER, .type = type},
                &values);
    buffer_add_text(&script->text, "}\n");
}

struct operand_resolver {
    struct resolver resolver;
    bool *needs_floats; /* is set once a filter uses `_floats` */
};

static void resolve_operand(const struct resolver *resolver, struct arena *arena,
                            const struct field_reference *field, alternative_list *found)
{

    for (size_t i = 0; i < MAX_OPERANDS && !field->has_index; i++) {
        if (strcmp(field->name, arena_printf(arena, "arg%zu", i + 1)) != 0)
            continue;
        *((const struct operand_resolver *)resolver)->needs_floats = true;
        for (enum value_kind kind = VALUE_INTEGER; kind <= VALUE_FLOAT; kind++) {
            const char *condition = arena_printf(arena,
                                                 "@defined($$bits%zu) && __has_operand(%zu) && "
                                                 "(_floats >> %zu & 1) == %d",
                                                 i + 1, i, i, kind == VALUE_FLOAT);
            const char *expression = kind == VALUE_FLOAT
                                         ? arena_printf(arena, "__float_operand(%zu)", i)
                                         : arena_printf(arena, "@choose_defined($$bits%zu, 0)", i + 1);
            vector_push(arena, found, (struct alternative){condition, kind, expression, NULL});
        }
    }
}

/* A condition on the hit's marker. In a glob, a dash also stands for two underscores. */
static const char *name_test(struct arena *arena, const char *glob)
{
    struct buffer regex = {0};
    buffer_add_text(&regex, "^");
    for (const char *next = glob; *next; next++) {
        const char *end = *next == '[' && next[1] ? strchr(next + 2, ']') : NULL;
        if (end) {
            bool is_negated = next[1] == '!';
            buffer_printf(&regex, "[%s%.*s", is_negated ? "^" : "", (int)(end - next) - is_negated,
                          next + 1 + is_negated);
            next = end;
        } else if (strchr("*?-", *next)) {
            buffer_add_text(&regex, *next == '*' ? ".*" : *next == '?' ? "." : "(-|__)");
        } else {
            next += *next == '\\' && next[1];
            buffer_printf(&regex, "%s%c", strchr("\\^$.|+*?()[{", *next) ? "\\" : "", *next);
        }
    }
    buffer_add_text(&regex, "$");
    return arena_printf(arena, "($$provider . \":\" . $$name) =~ %s",
                        script_string(arena, buffer_finish(&regex, arena)));
}

/* The condition that a rule of RULE_MARKER stands for the hit's marker. */
static const char *coverage_test(const struct recording_script *script, const struct rule *rule)
{
    struct arena *arena = script_arena(script);
    text_list tests = {0};
    vector_push(arena, &tests, name_test(arena, rule->pattern));
    vector_each(glob, &rule->excluded)
        vector_push(arena, &tests, name_test(arena, *glob));
    vector_each(later, &script->plan->rules)
        if (later > rule && later->kind == RULE_MARKER && rule_is_veto(later))
            vector_push(arena, &tests, name_test(arena, later->pattern));
    return arena_printf(arena, "(%s)", text_list_join(arena, &tests, ") && !("));
}

static bool is_exact(const struct rule *rule)
{
    return rule->kind == RULE_MARKER && !text_is_glob(rule->pattern) && !strchr(rule->pattern, '-');
}

/* Whether a hit that both accept is `other`'s to record, where the recorder cannot tell. */
static bool yields_to(const struct plan *plan, const struct rule *rule, const struct rule *other)
{
    if (!other->is_enabled || !level_passes(other->level, LEVEL_DEFAULT))
        return false;
    if (other->kind == RULE_POINT)
        return other > rule && rule->kind == RULE_POINT && strcmp(rule->pattern, other->pattern) == 0;
    if (other->kind != RULE_MARKER || !other->filter)
        return false;
    if (rule->kind == RULE_POINT)
        return true;
    return other > rule && rule->filter &&
           (!is_exact(rule) ||
            plan_rule_names(plan, other,
                            (struct event_identity){RULE_MARKER, rule->pattern, NULL, LEVEL_DEFAULT}));
}

static void test_hit(struct recording_script *script, const struct rule *rule)
{
    bool needs_floats = false;
    struct operand_resolver operands = {{resolve_operand}, &needs_floats};
    struct buffer tests = {0};
    const char *own = script_acceptance(script, DOMAIN_USER, &(rule_list){&rule, 1, 1}, &operands.resolver);
    if (own)
        buffer_printf(&tests, "if (!(%s)) next;\n", own);
    vector_each(each, &script->plan->rules) {
        const struct rule *other = each;
        if (!yields_to(script->plan, rule, other))
            continue;
        const char *condition =
            script_acceptance(script, DOMAIN_USER, &(rule_list){&other, 1, 1}, &operands.resolver);
        buffer_printf(&tests, "if ((%s) && %s) next;\n", condition ? condition : "1",
                      is_exact(rule) || other->kind == RULE_POINT ? "1" : coverage_test(script, other));
    }
    script_test_tracking(script, DOMAIN_USER);
    if (needs_floats)
        buffer_add_text(&script->text, "_floats = __signature(@__SIGNATURE_FLOATS);\n");
    buffer_add_text(&script->text, buffer_finish(&tests, script_arena(script)));
}

/* Each site sends its signature, and as many operands as it has. */
static void add_records(struct recording_script *script, const struct rule *rule)
{
    struct arena *arena = script_arena(script);
    for (size_t count = 0; count <= MAX_OPERANDS; count++) {
        struct record_values values = {0};
        if (!is_exact(rule)) {
            script_add_value(&values, FIELD_STRING, "$$provider");
            script_add_value(&values, FIELD_STRING, "$$name");
        }
        script_add_value(&values, FIELD_SIGNED, count ? "__signature(@__SIGNATURE_WHOLE)" : "0");
        for (size_t i = 1; i <= count; i++)
            script_add_value(&values, FIELD_SIGNED, arena_printf(arena, "@choose_defined($$bits%zu, 0)", i));
        if (count < MAX_OPERANDS)
            buffer_printf(&script->text, "if (!@defined($$bits%zu) || !__has_operand(%zu)) ", count + 1,
                          count);
        buffer_add_text(&script->text, "{\n");
        script_emit(script,
                    (struct emission){.kind = EMITS_MARKER,
                                      .domain = DOMAIN_USER,
                                      .rule = rule,
                                      .name = is_exact(rule) ? rule->pattern : NULL,
                                      .operand_count = count},
                    &values);
        buffer_add_text(&script->text, count < MAX_OPERANDS ? "} else " : "}}\n");
    }
}

void script_add_markers(struct recording_script *script, const struct rule *rule)
{
    struct arena *arena = script_arena(script);
    const char *colon = strchr(rule->pattern, ':');
    bool covers_tracef = rule->kind == RULE_MARKER && fnmatch(rule->pattern, TRACEF_EVENT, 0) == 0;
    rule_list for_tracef = plan_accepting(
        arena, script->plan, (struct event_identity){RULE_MARKER, TRACEF_EVENT, NULL, LEVEL_TRACEF});
    if (for_tracef.count && vector_last(&for_tracef) == rule)
        add_tracef(script, &for_tracef, script->may_match_nothing || !is_exact(rule));
    if (!level_passes(rule->level, LEVEL_DEFAULT) ||
        (covers_tracef && strncmp(rule->pattern, TRACEF_EVENT, strlen("lttng_ust_tracef")) == 0))
        return;
    script->source->expects[DOMAIN_USER] = true;
    const char *point = rule->pattern;
    if (rule->kind == RULE_MARKER)
        point = arena_printf(
            arena, "process.provider(%s).mark(%s)",
            script_string(arena, colon ? arena_text(arena, point, (size_t)(colon - point)) : "*"),
            script_string(arena, colon ? colon + 1 : "*"));
    buffer_printf(&script->text, "probe %s%s {\n", point, script->may_match_nothing ? "?" : "");
    test_hit(script, rule);
    if (covers_tracef)
        buffer_add_text(&script->text, "if ($$provider == \"lttng_ust_tracef\") next;\n");
    add_records(script, rule);
}
