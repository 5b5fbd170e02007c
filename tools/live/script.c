#include "tools/live/script.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "arch/core.h"
#include "debuginfo/trace_format.h"
#include "lang/syntax/unparse.h"
#include "trace/lttng_names.h"

enum {
    MAX_GENERATIONS = 64,
    MOST_WITH_FIELDS = 200, /* of one rule's tracepoints. The kernel takes tens of milliseconds to let go of
                               each one's record. */
    CALL_STRINGS = 3,       /* the most that one system call takes */
};

/* The arguments of one printf call. */
struct values {
    struct buffer directives, expressions;
};

static struct arena *arena_of(const struct recording_script *script)
{
    return &script->source->arena;
}

static const char *quoted(const struct recording_script *script, const char *text)
{
    struct buffer out = {0};
    unparse_string(&out, text);
    return buffer_finish(&out, arena_of(script));
}

struct event_type *script_add_type(struct recording_script *script, const char *name, enum domain domain)
{
    struct event_type *type = events_add_type(script->source, name, domain);
    vector_each(field, &script->contexts[domain])
        vector_push(arena_of(script), &type->fields, *field);
    type->context_count = type->fields.count;
    return type;
}

static void add_value(struct values *values, enum field_kind kind, const char *expression)
{
    buffer_add_text(&values->directives, kind == FIELD_STRING ? " %s" : kind == FIELD_FLOAT ? " %f" : " %d");
    buffer_printf(&values->expressions, ", %s", expression);
}

static void add_field(struct recording_script *script, struct event_type *type, struct values *values,
                      struct field field, const char *expression)
{
    vector_push(arena_of(script), &type->fields, field);
    add_value(values, field.kind, expression);
}

/* A host may have an older processor, on which the quicker way would kill the target. */
static int way_to_cpu(const struct recording_script *script)
{
    return script->host ? 0 : (int)cpu_number_way();
}

/* Consumes `own`. */
static void emit(struct recording_script *script, struct emission emission, struct values *own)
{
    struct arena *arena = arena_of(script);
    struct values common = {0};
    bool reads_ticks = script->counts_ticks && !script->runs_in_kernel;
    add_value(&common, FIELD_SIGNED, reads_ticks ? "__thread_ticks()" : "ktime_get_ns()");
    add_value(&common, FIELD_SIGNED,
              script->runs_in_kernel ? "cpu()" : arena_printf(arena, "__thread_cpu(%d)", way_to_cpu(script)));
    if (emission.domain == DOMAIN_KERNEL)
        add_value(&common, FIELD_SIGNED, "task_current()");
    for (size_t i = 0; i < script->contexts[emission.domain].count; i++) {
        const char *name = script->plan->contexts[emission.domain].items[i];
        const char *expression = context_expression(name);
        add_value(&common, script->contexts[emission.domain].items[i].kind,
                  expression ? expression : arena_printf(arena, "@perf(%s)", quoted(script, name)));
    }
    buffer_printf(&script->text, "printf(\"#%zu%s%s\"%s%s);\n", script->emissions.count,
                  buffer_finish(&common.directives, arena), buffer_finish(&own->directives, arena),
                  buffer_finish(&common.expressions, arena), buffer_finish(&own->expressions, arena));
    vector_push(arena, &script->emissions, emission);
}

static void emit_fields(struct recording_script *script, const struct event_type *type, bool is_tracepoint,
                        struct values *values)
{
    emit(script,
         (struct emission){
             .kind = EMITS_FIELDS, .domain = type->domain, .type = type, .is_tracepoint = is_tracepoint},
         values);
    buffer_add_text(&script->text, "}\n");
}

/* `tasks` may be NULL, or have NULL in it. */
static void add_filter(struct recording_script *script, const char *const tasks[2])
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

/* A struct that is passed by value is left out. */
static void add_variable(struct recording_script *script, struct event_type *type, struct values *values,
                         const struct probe_variable *variable)
{
    struct arena *arena = arena_of(script);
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
    add_field(script, type, values, field, expression);
}

/* ---- The kernel ---- */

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
                           const char *name, const struct rule *rule, struct kernel *kernel)
{
    const struct tracepoint *known = lttng_tracepoint(tracepoint->name);
    struct event_type *type = script_add_type(script, name, DOMAIN_KERNEL);
    struct values values = {0};
    for (const struct tracepoint_field *field = known ? known->fields : NULL; field && field->field.name;
         field++)
        add_field(script, type, &values, field->field, expression_for(arena_of(script), field));
    for (size_t i = 0; !known && i < tracepoint->variables.count; i++)
        add_variable(script, type, &values, &tracepoint->variables.items[i]);
    trace_field_list own =
        kernel && !known
            ? trace_format_fields(arena_of(script), kernel_tracepoint_format(kernel, tracepoint->name))
            : (trace_field_list){0};
    vector_each(field, &own) {
        enum field_kind kind = field->form >= TRACE_TEXT ? FIELD_STRING
                               : field->is_signed        ? FIELD_SIGNED
                                                         : FIELD_UNSIGNED;
        const char *variable = arena_printf(arena_of(script), "$%s", field->name);
        if (event_type_field(type, field->name) == NO_FIELD &&
            !probe_variables_have(&tracepoint->variables, variable))
            add_field(script, type, &values,
                      (struct field){field->name, kind, sizeof(int64_t), field->form == TRACE_POINTER, NULL},
                      variable);
    }
    /* Of those that a wildcard matches, the kernel may refuse some. */
    buffer_printf(&script->text, "probe kernel.trace(\"%s\")%s {\n", tracepoint->name,
                  text_is_glob(rule->pattern) ? "?" : "");
    add_filter(script, known ? known->tasks : NULL);
    emit_fields(script, type, true, &values);
}

static size_t count_matches(const point_listing *all, const struct rule *rule)
{
    size_t count = 0;
    vector_each(tracepoint, all)
        count += fnmatch(rule->pattern, tracepoint->name, 0) == 0;
    return count;
}

static bool add_tracepoints(struct recording_script *script, struct problem *problem)
{
    bool has_rules = false;
    vector_each(rule, &script->plan->rules)
        has_rules |= rule->kind == RULE_TRACEPOINT && rule->is_enabled;
    const point_listing *all =
        has_rules ? catalogue_tracepoints(script->catalogue, problem) : &(point_listing){0};
    if (!all)
        return false;
    struct kernel kernel;
    kernel_init(&kernel, arena_of(script), NULL, NULL);
    kernel_set_host(&kernel, script->host);
    vector_each(tracepoint, all) {
        const char *name = lttng_event_name(arena_of(script), tracepoint->name);
        const struct rule *rule = plan_find(script->plan, RULE_TRACEPOINT, name, tracepoint->name);
        /* System calls have events of their own. */
        if (rule && (fnmatch("sys_e[nx]*", name, 0) != 0 || strcmp(rule->pattern, name) == 0))
            add_tracepoint(script, tracepoint, name, rule,
                           count_matches(all, rule) <= MOST_WITH_FIELDS ? &kernel : NULL);
    }
    return true;
}

static struct event_type *add_call_type(struct recording_script *script, size_t place, bool is_exit,
                                        const char *name)
{
    const char *full = arena_printf(arena_of(script), "%ssyscall_%s_%s",
                                    place == CALL_32_BIT ? "compat_" : "", is_exit ? "exit" : "entry", name);
    struct event_type *type = script_add_type(script, full, DOMAIN_KERNEL);
    if (place >= SYSCALL_LIMIT)
        vector_push(arena_of(script), &type->fields,
                    (struct field){"id", FIELD_SIGNED, sizeof(int32_t), false, NULL});
    if (is_exit)
        vector_push(arena_of(script), &type->fields,
                    (struct field){"ret", FIELD_SIGNED, sizeof(int64_t), false, NULL});
    script->calls[place][is_exit] = type;
    return type;
}

/* Returns a bit for each argument that is a string. */
static unsigned add_call(struct recording_script *script, const struct syscall *call)
{
    struct syscall_argument arguments[FUNCTION_ARGUMENTS];
    size_t count = syscall_arguments(arena_of(script), call, arguments);
    struct event_type *entry =
        add_call_type(script, (size_t)call->number, false, lttng_call_name(call->name));
    struct event_type *leaving =
        add_call_type(script, (size_t)call->number, true, lttng_call_name(call->name));
    if (call->number == script->numbers.sendmmsg || call->number == script->numbers.recvmmsg)
        vector_push(arena_of(script), &leaving->fields,
                    (struct field){"bytes", FIELD_SIGNED, sizeof(int64_t), false, NULL});
    unsigned strings = 0;
    for (size_t i = 0; i < count; i++) {
        int kind = (int)arguments[i].kind;
        struct field field = {arguments[i].name, kind_is_signed(kind) ? FIELD_SIGNED : FIELD_UNSIGNED,
                              kind_is_wide(kind) ? sizeof(int64_t) : sizeof(int32_t), kind_is_address(kind),
                              NULL};
        if (kind == KIND_STRING && __builtin_popcount(strings) < CALL_STRINGS) {
            field.kind = FIELD_STRING;
            strings |= 1U << i;
        }
        vector_push(arena_of(script), &entry->fields, field);
        for (int end = 0; kind == KIND_RESULT_PAIR && end < 2; end++)
            vector_push(arena_of(script), &leaving->fields,
                        (struct field){arena_printf(arena_of(script), "%s_%d", field.name, end), FIELD_SIGNED,
                                       sizeof(int32_t), false, NULL});
    }
    return strings;
}

static void add_unknown_calls(struct recording_script *script, size_t place)
{
    struct event_type *entry = add_call_type(script, place, false, "unknown");
    add_call_type(script, place, true, "unknown");
    for (int i = 0; i < FUNCTION_ARGUMENTS; i++)
        vector_push(arena_of(script), &entry->fields,
                    (struct field){arena_printf(arena_of(script), "args_%d", i), FIELD_UNSIGNED,
                                   sizeof(int64_t), true, NULL});
}

static void begin_call_probe(struct recording_script *script, const char *suffix, const char *table)
{
    buffer_printf(&script->text,
                  "probe syscall_any%s {\nif (pid() == stp_pid()) next;\n"
                  "_wanted = stringat(\"%s\", syscall_nr < %d ? syscall_nr : %d) - 35;\nif (_wanted == 0) "
                  "next;\n_strings = _wanted - 1;\n",
                  suffix, table, SYSCALL_LIMIT, CALL_UNKNOWN);
    add_filter(script, NULL);
}

static void emit_for_call(struct recording_script *script, enum emission_kind kind, struct values *values)
{
    emit(script, (struct emission){.kind = kind, .domain = DOMAIN_KERNEL, .is_tracepoint = true}, values);
    buffer_add_text(&script->text, "}\n");
}

/* Reads the arguments that have a bit in `_strings`. */
static void add_call_strings(struct recording_script *script, struct values *values)
{
    for (int i = 0; i < CALL_STRINGS; i++) {
        buffer_printf(&script->text,
                      "if (_strings) { _first = _strings & -_strings; _strings -= _first; _text%d = "
                      "user_string(_first == 1 ? arg1 "
                      ": _first == 2 ? arg2 : _first == 4 ? arg3 : _first == 8 ? arg4 : arg5, %s) }\n",
                      i, quoted(script, UNREAD_STRING));
        add_value(values, FIELD_STRING, arena_printf(arena_of(script), "_text%d", i));
    }
}

static void add_call_entry(struct recording_script *script, bool with_strings)
{
    struct values values = {0};
    add_value(&values, FIELD_SIGNED, "syscall_nr");
    for (int i = 1; i <= FUNCTION_ARGUMENTS; i++)
        add_value(&values, FIELD_SIGNED, arena_printf(arena_of(script), "arg%d", i));
    if (with_strings) {
        add_value(&values, FIELD_SIGNED, "tid()");
        add_call_strings(script, &values);
    }
    emit_for_call(script, EMITS_CALL_ENTRY, &values);
}

/* Starts the branch for the calls that meet a condition, or with none for the rest. */
static struct values begin_call_exit(struct recording_script *script, const char *condition)
{
    struct values values = {0};
    buffer_printf(&script->text, condition ? "if (%s) {\n" : "{\n", condition);
    add_value(&values, FIELD_SIGNED, "syscall_nr");
    add_value(&values, FIELD_SIGNED, "retval");
    return values;
}

static void add_call_exits(struct recording_script *script)
{
    struct arena *arena = arena_of(script);
    const struct call_numbers *numbers = &script->numbers;
    struct values values = begin_call_exit(script, "_strings");
    add_call_strings(script, &values);
    emit_for_call(script, EMITS_CALL_EXIT, &values);

    buffer_add_text(&script->text, "else ");
    values = begin_call_exit(script,
                             arena_printf(arena, "syscall_nr == %d || syscall_nr == %d || syscall_nr == %d",
                                          numbers->pipe, numbers->pipe2, numbers->socketpair));
    for (size_t end = 0; end < 2; end++)
        add_value(&values, FIELD_SIGNED,
                  arena_printf(arena, "retval ? -1 : user_int((syscall_nr == %d ? arg4 : arg1) + %zu)",
                               numbers->socketpair, end * sizeof(int32_t)));
    emit_for_call(script, EMITS_CALL_EXIT, &values);

    if (script->calls[numbers->sendmmsg][true] || script->calls[numbers->recvmmsg][true]) {
        buffer_add_text(&script->text, "else ");
        values = begin_call_exit(script, arena_printf(arena, "syscall_nr == %d || syscall_nr == %d",
                                                      numbers->sendmmsg, numbers->recvmmsg));
        buffer_printf(&script->text,
                      "for (_i = 0; _i < retval; _i++) _bytes += user_uint32(arg2 + %zu * _i + %zu);\n",
                      sizeof(struct mmsghdr), offsetof(struct mmsghdr, msg_len));
        add_value(&values, FIELD_SIGNED, "_bytes");
        emit_for_call(script, EMITS_CALL_EXIT, &values);
    }

    buffer_add_text(&script->text, "else ");
    values = begin_call_exit(script, NULL);
    emit_for_call(script, EMITS_CALL_EXIT, &values);
}

/* By the exit of an exec, the memory that had its path is gone. */
static void add_exec_path(struct recording_script *script)
{
    struct values values = {0};
    buffer_add_text(&script->text, "probe kernel.trace(\"sched_process_exec\") {\n");
    add_filter(script, NULL);
    add_value(&values, FIELD_STRING, "kernel_string($bprm->filename, \"\")");
    emit_for_call(script, EMITS_EXEC_PATH, &values);
}

static struct call_numbers find_call_numbers(const struct arch *arch)
{
    const struct syscall *pipe = syscall_by_name(arch, "pipe");
    const struct syscall *pipe2 = syscall_by_name(arch, "pipe2");
    return (struct call_numbers){
        .pipe = (pipe ? pipe : pipe2)->number,
        .pipe2 = pipe2->number,
        .socketpair = syscall_by_name(arch, "socketpair")->number,
        .sendmmsg = syscall_by_name(arch, "sendmmsg")->number,
        .recvmmsg = syscall_by_name(arch, "recvmmsg")->number,
        .execve = syscall_by_name(arch, "execve")->number,
        .execveat = syscall_by_name(arch, "execveat")->number,
    };
}

/* Two handlers serve all calls. They look each one up in a string, whose letters count from '#': 0 if the
 * call is not wanted, and otherwise 1 more than its bits for strings. */
static void add_calls(struct recording_script *script)
{
    char table[CALL_UNKNOWN + 2] = {0};
    bool wants_unknown = plan_find(script->plan, RULE_SYSCALL, "unknown", "unknown");
    bool wants_any = wants_unknown;
    script->numbers = find_call_numbers(arch_of_host(script->host));
    memset(table, '#' + wants_unknown, CALL_UNKNOWN + 1);
    for (const struct syscall *call = arch_of_host(script->host)->syscalls; call->name; call++) {
        bool is_wanted = plan_find(script->plan, RULE_SYSCALL, call->name, lttng_call_name(call->name));
        table[call->number] = (char)('#' + (is_wanted ? 1 + add_call(script, call) : 0));
        wants_any |= is_wanted;
    }
    for (size_t place = CALL_UNKNOWN; wants_unknown && place < CALL_PLACES; place++)
        add_unknown_calls(script, place);
    if (!wants_any)
        return;
    begin_call_probe(script, "", table);
    buffer_add_text(&script->text, "if (_strings) {\n");
    add_call_entry(script, true);
    buffer_add_text(&script->text, "else {\n");
    add_call_entry(script, false);
    buffer_add_text(&script->text, "}\n");

    begin_call_probe(script, ".return", table);
    add_call_exits(script);
    buffer_add_text(&script->text, "}\n");
    if (script->calls[script->numbers.execve][false] || script->calls[script->numbers.execveat][false])
        add_exec_path(script);
}

static void add_kernel_extras(struct recording_script *script)
{
    for (enum dump_event event = 0; event < DUMP_EVENTS; event++) {
        const char *name = state_dump_name(event);
        if (event > DUMP_END && !plan_find(script->plan, RULE_TRACEPOINT, name, name))
            continue;
        struct event_type *type = script_add_type(script, name, DOMAIN_KERNEL);
        for (const struct field *field = state_dump_fields(event); field->name; field++)
            vector_push(arena_of(script), &type->fields, *field);
        script->dump[event] = type;
    }
    uint32_t type;
    uint64_t config;
    vector_each(context, &script->plan->contexts[DOMAIN_KERNEL])
        if (lttng_counter(*context, &type, &config))
            buffer_printf(&script->text, "probe perf.type(%" PRIu32 ").config(%" PRIu64 ").counter(%s) {}\n",
                          type, config, quoted(script, *context));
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

/* ---- Programs ---- */

static void add_tracef(struct recording_script *script, bool is_optional)
{
    struct event_type *type = script_add_type(script, TRACEF_EVENT, DOMAIN_USER);
    struct values values = {0};
    vector_push(arena_of(script), &type->fields,
                (struct field){"_msg_length", FIELD_UNSIGNED, sizeof(uint32_t), false, NULL});
    add_field(script, type, &values, (struct field){.name = "msg", .kind = FIELD_STRING},
              "user_string($arg1)");
    buffer_printf(&script->text, "probe process.provider(\"lttng_ust_tracef\").mark(\"event\")%s {\n",
                  is_optional ? "?" : "");
    emit(script, (struct emission){.kind = EMITS_TRACEF, .domain = DOMAIN_USER, .type = type}, &values);
    buffer_add_text(&script->text, "}\n");
}

/* Each site sends its signature, and as many operands as it has. */
static void add_markers(struct recording_script *script, const struct rule *rule)
{
    struct arena *arena = arena_of(script);
    const char *colon = strchr(rule->pattern, ':');
    bool is_exact = rule->kind == RULE_MARKER && !text_is_glob(rule->pattern) && !strchr(rule->pattern, '-');
    bool covers_tracef = rule->kind == RULE_MARKER && fnmatch(rule->pattern, TRACEF_EVENT, 0) == 0;
    if (covers_tracef && plan_find(script->plan, RULE_MARKER, TRACEF_EVENT, TRACEF_EVENT) == rule)
        add_tracef(script, script->may_match_nothing || !is_exact);
    if (covers_tracef && strncmp(rule->pattern, TRACEF_EVENT, strlen("lttng_ust_tracef")) == 0)
        return;
    script->source->expects[DOMAIN_USER] = true;
    const char *point = rule->pattern;
    if (rule->kind == RULE_MARKER)
        point = arena_printf(arena, "process.provider(%s).mark(%s)",
                             quoted(script, colon ? arena_text(arena, point, (size_t)(colon - point)) : "*"),
                             quoted(script, colon ? colon + 1 : "*"));
    buffer_printf(&script->text, "probe %s%s {\n", point, script->may_match_nothing ? "?" : "");
    if (covers_tracef)
        buffer_add_text(&script->text, "if ($$provider == \"lttng_ust_tracef\") next;\n");
    for (size_t count = 0; count <= MAX_OPERANDS; count++) {
        struct values values = {0};
        if (!is_exact) {
            add_value(&values, FIELD_STRING, "$$provider");
            add_value(&values, FIELD_STRING, "$$name");
        }
        add_value(&values, FIELD_SIGNED, count ? "__signature(@__SIGNATURE_WHOLE)" : "0");
        for (size_t i = 1; i <= count; i++)
            add_value(&values, FIELD_SIGNED, arena_printf(arena, "@choose_defined($$bits%zu, 0)", i));
        if (count < MAX_OPERANDS)
            buffer_printf(&script->text, "if (!@defined($$bits%zu) || !__has_operand(%zu)) ", count + 1,
                          count);
        buffer_add_text(&script->text, "{\n");
        emit(script,
             (struct emission){EMITS_MARKER, DOMAIN_USER, NULL, rule, is_exact ? rule->pattern : NULL, count,
                               0, false},
             &values);
        buffer_add_text(&script->text, count < MAX_OPERANDS ? "} else " : "}}\n");
    }
}

/* `head` is what stands between `probe` and the handler. */
static void add_point(struct recording_script *script, const struct listed_point *point, const char *head)
{
    struct event_type *type =
        script_add_type(script, point->name, point->needs_kernel ? DOMAIN_KERNEL : DOMAIN_USER);
    struct values values = {0};
    /* An alias's own variables say all that its point's do, and better. */
    bool has_own = point->variables.count && *point->variables.items[0].name != '$';
    vector_each(variable, &point->variables)
        if (!has_own || *variable->name != '$')
            add_variable(script, type, &values, variable);
    buffer_printf(&script->text, "probe %s {\n", head);
    if (point->needs_kernel)
        add_filter(script, NULL);
    emit_fields(script, type, point->is_tracepoint, &values);
}

static bool is_disabled_later(const struct plan *plan, const struct rule *rule, const char *name)
{
    while (++rule < plan->rules.items + plan->rules.count)
        if (rule->kind == RULE_POINT && !rule->is_enabled && fnmatch(rule->pattern, name, 0) == 0)
            return true;
    return false;
}

/* Of the aliases that a wildcard matches, a program may lack some, but to lack all is an error. So they are
 * joined under one alias, which is then probed. */
static void add_points(struct recording_script *script, const struct rule *rule, const point_listing *points)
{
    struct arena *arena = arena_of(script);
    bool is_optional = script->may_match_nothing || points->count > 1;
    bool joins = !script->may_match_nothing && points->count > 1;
    vector_each(point, points)
        joins &= point->is_provisional;
    text_list joined = {0};
    vector_each(point, points) {
        if (events_find_type(script->source, point->name) ||
            is_disabled_later(script->plan, rule, point->name))
            continue;
        if (joins)
            vector_push(arena, &joined, arena_printf(arena, "__event%zu", script->emissions.count));
        add_point(script, point,
                  joins ? arena_printf(arena, "%s = %s", vector_last(&joined), point->name)
                        : arena_printf(arena, "%s%s", point->name, is_optional ? "?" : ""));
    }
    const char *name = quoted(script, rule->pattern);
    if (joined.count)
        buffer_printf(&script->text, "probe events(%s) = %s {}\nprobe events(%s) {}\n", name,
                      text_list_join(arena, &joined, ", "), name);
}

bool script_generate(struct recording_script *script, struct problem *problem)
{
    const struct plan *plan = script->plan;
    point_listing *points = arena_array(arena_of(script), point_listing, plan->rules.count);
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
            vector_push(arena_of(script), &script->contexts[domain],
                        context_field(arena_of(script), *context));

    buffer_add_text(&script->text, "probe begin {}\n");
    if (has_kernel_events)
        add_kernel_extras(script);
    add_calls(script);
    for (size_t i = 0; i < plan->rules.count; i++) {
        const struct rule *rule = &plan->rules.items[i];
        if (rule->is_enabled && rule_names_markers(rule))
            add_markers(script, rule);
        add_points(script, rule, &points[i]);
    }
    return add_tracepoints(script, problem);
}
