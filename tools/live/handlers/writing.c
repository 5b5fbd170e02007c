#include "tools/live/handlers/writing.h"

#include <fnmatch.h>
#include <string.h>

#include "arch/core.h"
#include "tools/live/handlers/acceptance.h"

enum {
    MAX_GENERATIONS = 64
};

void script_add_value(struct record_values *values, enum field_kind kind, const char *expression)
{
    buffer_add_text(&values->directives, kind == FIELD_STRING || kind == FIELD_ENCODED ? " %s"
                                         : kind == FIELD_FLOAT                         ? " %f"
                                                                                       : " %d");
    buffer_printf(&values->expressions, ", %s", expression);
}

void script_add_field(struct recording_script *script, struct event_type *type, struct record_values *values,
                      struct field field, const char *expression)
{
    vector_push(script_arena(script), &type->fields, field);
    vector_push(script_arena(script), &values->fields, (struct computed_field){field, expression});
    script_add_value(values, field.kind, expression);
}

const char *script_context(const struct recording_script *script, enum domain domain, const char *name)
{
    /* Inside a program, it is the supervisor that knows the namespaces. */
    bool is_read_from_task = script->runs_in_kernel && fnmatch("*_ns", name, 0) == 0;
    return context_expression(name, is_read_from_task ? DOMAIN_KERNEL : domain);
}

const char *script_cpu(const struct recording_script *script)
{
    /* A host may have an older processor, on which the quicker way would kill the target. */
    int way = script->host ? 0 : (int)cpu_number_way();
    return script->runs_in_kernel ? "cpu()" : arena_printf(script_arena(script), "__thread_cpu(%d)", way);
}

void script_emit(struct recording_script *script, struct emission emission, struct record_values *own)
{
    struct arena *arena = script_arena(script);
    struct record_values common = {0};
    bool reads_ticks = script->counts_ticks && !script->runs_in_kernel;
    script_add_value(&common, FIELD_SIGNED, reads_ticks ? "__thread_ticks()" : "ktime_get_ns()");
    script_add_value(&common, FIELD_SIGNED, script_cpu(script));
    if (emission.domain == DOMAIN_KERNEL)
        script_add_value(&common, FIELD_SIGNED, "task_current()");
    for (size_t i = 0; i < script->contexts[emission.domain].count; i++) {
        const char *name = script->plan->contexts[emission.domain].items[i];
        const char *expression = script_context(script, emission.domain, name);
        script_add_value(&common, script->contexts[emission.domain].items[i].kind,
                         expression
                             ? expression
                             : arena_printf(arena, "@perf(%s)", script_string(script_arena(script), name)));
    }
    buffer_printf(&script->text, "printf(\"" EMISSION_MARK "%zu%s%s\"%s%s);\n", script->emissions.count,
                  buffer_finish(&common.directives, arena), buffer_finish(&own->directives, arena),
                  buffer_finish(&common.expressions, arena), buffer_finish(&own->expressions, arena));
    vector_push(arena, &script->emissions, emission);
}

void script_finish_handler(struct recording_script *script, const struct event_type *type,
                           const rule_list *rules, bool is_tracepoint, struct record_values *values)
{
    struct field_resolver fields = resolver_of_fields(values->fields);
    script_test_hit(script, type->domain, rules, &fields.resolver);
    script_emit(
        script,
        (struct emission){
            .kind = EMITS_FIELDS, .domain = type->domain, .type = type, .is_tracepoint = is_tracepoint},
        values);
    buffer_add_text(&script->text, "}\n");
}

void script_define_target_test(struct recording_script *script)
{
    if (!script->follows_target)
        return;
    buffer_printf(
        &script->text,
        "function __is_followed:long(task:long) {\nfor (i = 0; i < %d; i++) {\npid = task_pid(task);\n"
        "if (target_set_pid(pid)",
        MAX_GENERATIONS);
    vector_each(pid, &script->targets)
        buffer_printf(&script->text, " || pid == %d", *pid);
    buffer_add_text(&script->text,
                    ") return 1;\nif (pid <= 2) break;\ntask = task_parent(task)\n}\nreturn 0\n}\n");
}

void script_test_target(struct recording_script *script, const char *const tasks[2])
{
    if (!script->follows_target)
        return;
    buffer_printf(&script->text, "if (!__is_followed(%s)", tasks && tasks[0] ? tasks[0] : "task_current()");
    if (tasks && tasks[1])
        buffer_printf(&script->text, " && !__is_followed(%s)", tasks[1]);
    buffer_add_text(&script->text, ") next;\n");
}

/* A pointer to characters that may be changed is as likely a buffer, with no NUL in it. */
static bool is_c_string(const struct ctype *type)
{
    return type->kind == CTYPE_POINTER && type->target->is_character && type->target->is_const;
}

void script_add_variable(struct recording_script *script, struct event_type *type,
                         struct record_values *values, const struct probe_variable *variable)
{
    struct arena *arena = script_arena(script);
    const char *name = variable->name;
    const struct ctype *declared = variable->declared;
    if (declared && declared->is_reference)
        declared = declared->target;
    struct field field = {name + (*name == '$'), FIELD_SIGNED, sizeof(int64_t), false, NULL};
    if (event_type_field(type, field.name) != NO_FIELD || !*field.name || *field.name == '$' ||
        (declared && declared->kind == CTYPE_RECORD))
        return;
    const char *expression = *name == '$' ? arena_printf(arena, "@choose_defined(%s, 0)", name) : name;
    if (declared ? declared->kind == CTYPE_FLOAT : variable->type == TYPE_FLOAT) {
        field.kind = FIELD_FLOAT;
    } else if (!declared) {
        field.kind = variable->type == TYPE_STRING ? FIELD_STRING : FIELD_SIGNED;
    } else if (is_c_string(declared)) {
        field.kind = FIELD_STRING;
        expression = arena_printf(arena, "%s_string(%s, \"\")",
                                  type->domain == DOMAIN_KERNEL ? "kernel" : "user", expression);
    } else if (declared->kind == CTYPE_POINTER) {
        field.kind = FIELD_UNSIGNED;
        field.is_hex = true;
    } else if (declared->kind == CTYPE_INTEGER && !declared->is_signed) {
        field.kind = FIELD_UNSIGNED;
        field.is_hex = strcmp(field.name, "call_site") == 0;
    }
    script_add_field(script, type, values, field, expression);
}
