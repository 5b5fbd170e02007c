/* The probes for system calls. Two handlers serve them all. They look each call up in strings, whose letters
 * count from FIRST_LETTER.
 *
 * A filter cannot test a path that is in a page which the program has yet to touch. Such an entry is sent
 * anyway, and the recorder decides once it has the path: see backlog.h. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "tools/live/handlers/acceptance.h"
#include "tools/live/handlers/handlers.h"
#include "trace/lttng_names.h"

enum {
    CALL_STRINGS = 3, /* the most that one system call takes */
    FIRST_LETTER = '#',
};

/* ---- Types ---- */

static struct event_type *add_call_type(struct recording_script *script, size_t place, bool is_exit,
                                        const char *name)
{
    const char *full = arena_printf(script_arena(script), "%ssyscall_%s_%s",
                                    place == CALL_32_BIT ? "compat_" : "", is_exit ? "exit" : "entry", name);
    struct event_type *type = script_add_type(script, full, DOMAIN_KERNEL);
    if (place >= SYSCALL_LIMIT)
        vector_push(script_arena(script), &type->fields,
                    (struct field){"id", FIELD_SIGNED, sizeof(int32_t), false, NULL});
    if (is_exit)
        vector_push(script_arena(script), &type->fields,
                    (struct field){"ret", FIELD_SIGNED, sizeof(int64_t), false, NULL});
    script->calls[place][is_exit] = type;
    return type;
}

/* Returns a bit for each argument that is a string. */
static unsigned add_call(struct recording_script *script, const struct syscall *call)
{
    struct syscall_argument arguments[FUNCTION_ARGUMENTS];
    size_t count = syscall_arguments(script_arena(script), call, arguments);
    struct event_type *entry =
        add_call_type(script, (size_t)call->number, false, lttng_call_name(call->name));
    struct event_type *leaving =
        add_call_type(script, (size_t)call->number, true, lttng_call_name(call->name));
    if (call->number == script->numbers.sendmmsg || call->number == script->numbers.recvmmsg)
        vector_push(script_arena(script), &leaving->fields,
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
        vector_push(script_arena(script), &entry->fields, field);
        for (int end = 0; kind == KIND_RESULT_PAIR && end < 2; end++)
            vector_push(script_arena(script), &leaving->fields,
                        (struct field){arena_printf(script_arena(script), "%s_%d", field.name, end),
                                       FIELD_SIGNED, sizeof(int32_t), false, NULL});
    }
    return strings;
}

static void add_unknown_calls(struct recording_script *script, size_t place)
{
    struct event_type *entry = add_call_type(script, place, false, "unknown");
    add_call_type(script, place, true, "unknown");
    for (int i = 0; i < FUNCTION_ARGUMENTS; i++)
        vector_push(script_arena(script), &entry->fields,
                    (struct field){arena_printf(script_arena(script), "args_%d", i), FIELD_UNSIGNED,
                                   sizeof(int64_t), true, NULL});
}

/* ---- Filters ---- */

/* Calls whose filters come to the same text share a test. A table has the letter of each call's. */
struct call_tests {
    text_list conditions;
    char table[CALL_UNKNOWN + 2];
};

struct call_resolver {
    struct resolver resolver;
    const struct recording_script *script;
    size_t place;
    bool is_exit;
};

static const char *pair_expression(const struct recording_script *script, size_t end)
{
    return arena_printf(script_arena(script),
                        "retval ? -1 : user_int((syscall_nr == %d ? arg4 : arg1) + %zu)",
                        script->numbers.socketpair, end * sizeof(int32_t));
}

/* `index` counts the fields that follow the contexts and any id. */
static struct alternative read_call_field(const struct call_resolver *call, const struct field *field,
                                          size_t index)
{
    struct arena *arena = script_arena(call->script);
    struct alternative read = {.kind = field_value_kind(field)};
    if (call->is_exit) {
        read.expression = !index                           ? "retval"
                          : field->size == sizeof(int64_t) ? "_bytes"
                                                           : pair_expression(call->script, index - 1);
    } else if (field->kind == FIELD_STRING) {
        read.expression = arena_printf(arena, "_path%zu", index);
        read.is_in_bounds =
            arena_printf(arena, "(%s = user_string(arg%zu, %s)) != %s || !(_is_unread = 1)", read.expression,
                         index + 1, script_string(arena, UNREAD_STRING), script_string(arena, UNREAD_STRING));
    } else {
        read.expression = arena_printf(arena, "arg%zu%s", index + 1,
                                       field->size == sizeof(int64_t) ? ""
                                       : field->kind == FIELD_SIGNED  ? " << 32 >> 32"
                                                                      : " & 0xffffffff");
    }
    return read;
}

static void resolve_call_field(const struct resolver *resolver, struct arena *arena,
                               const struct field_reference *reference, alternative_list *found)
{
    const struct call_resolver *call = (const struct call_resolver *)resolver;
    const struct event_type *type = call->script->calls[call->place][call->is_exit];
    size_t first = type->context_count + (call->place == CALL_UNKNOWN);
    for (size_t i = type->context_count; i < type->fields.count && !found->count; i++) {
        if (!field_is_referred_to(&type->fields.items[i], reference))
            continue;
        if (i >= first)
            vector_push(arena, found, read_call_field(call, &type->fields.items[i], i - first));
        else
            vector_push(arena, found,
                        (struct alternative){
                            .expression = arena_printf(arena,
                                                       "syscall_nr / %" PRId64 " == 1 ? syscall_nr - %" PRId64
                                                       " : syscall_nr",
                                                       (int64_t)SYSCALL_32_BIT, (int64_t)SYSCALL_32_BIT)});
    }
}

/* For the entry, and then the exit. False if the tables have no more letters. */
static bool add_call_tests(struct recording_script *script, size_t place, const rule_list *rules,
                           struct call_tests tests[2])
{
    for (size_t end = 0; end < 2; end++) {
        struct call_resolver call = {{resolve_call_field}, script, place, end};
        const char *condition = script_acceptance(script, DOMAIN_KERNEL, rules, &call.resolver);
        if (!condition)
            continue;
        text_list *conditions = &tests[end].conditions;
        text_list_add(script_arena(script), conditions, condition);
        size_t number = 1;
        while (strcmp(conditions->items[number - 1], condition) != 0)
            number++;
        if (number > UCHAR_MAX - FIRST_LETTER)
            return false;
        tests[end].table[place] = (char)(FIRST_LETTER + number);
    }
    return true;
}

/* The recorder tests the entry again, once it has its strings. For that it needs the filters' contexts. */
static void leave_to_recorder(struct recording_script *script, size_t place, const rule_list *rules)
{
    script->call_rules[place] = *rules;
    vector_each(rule, rules) {
        vector_each(name, &(*rule)->filter->contexts) {
            struct computed_field context = script_filter_context(script, DOMAIN_KERNEL, *name);
            bool is_new = context.expression;
            vector_each(known, &script->call_contexts)
                is_new &= strcmp(known->field.name, context.field.name) != 0;
            if (is_new)
                vector_push(script_arena(script), &script->call_contexts, context);
        }
    }
}

static void write_lookup(struct recording_script *script, const char *variable, const char *table)
{
    buffer_printf(&script->text,
                  "%s = (stringat(%s, syscall_nr >= 0 && syscall_nr < %d ? syscall_nr : %d) & 255) - %d;\n",
                  variable, script_string(script_arena(script), table), SYSCALL_LIMIT, CALL_UNKNOWN,
                  FIRST_LETTER);
}

/* Sets `_is_accepted`, and perhaps `_is_unread`. */
static void write_tests(struct recording_script *script, const struct call_tests *tests)
{
    buffer_add_text(&script->text, "_is_accepted = 1; _is_unread = 0;\n");
    if (tests->conditions.count)
        write_lookup(script, "_test", tests->table);
    for (size_t i = 0; i < tests->conditions.count; i++)
        buffer_printf(&script->text, "if (_test == %zu) _is_accepted = (%s) != 0;\n", i + 1,
                      tests->conditions.items[i]);
}

/* ---- Records ---- */

static void begin_call_probe(struct recording_script *script, const char *suffix, const char *table)
{
    buffer_printf(&script->text, "probe syscall_any%s {\n", suffix);
    write_lookup(script, "_wanted", table);
    buffer_add_text(&script->text,
                    "if (_wanted == 0 || pid() == stp_pid()) next;\n_strings = _wanted - 1;\n");
    script_test_tracking(script, DOMAIN_KERNEL);
    script_test_target(script, NULL);
}

static void emit_for_call(struct recording_script *script, enum emission_kind kind,
                          struct record_values *values)
{
    script_emit(script, (struct emission){.kind = kind, .domain = DOMAIN_KERNEL, .is_tracepoint = true},
                values);
    buffer_add_text(&script->text, "}\n");
}

/* Reads the arguments that have a bit in `_strings`. */
static void add_call_strings(struct recording_script *script, struct record_values *values)
{
    for (int i = 0; i < CALL_STRINGS; i++) {
        buffer_printf(&script->text,
                      "if (_strings) { _first = _strings & -_strings; _strings -= _first; _text%d = "
                      "user_string(_first == 1 ? arg1 "
                      ": _first == 2 ? arg2 : _first == 4 ? arg3 : _first == 8 ? arg4 : arg5, %s) }\n",
                      i, script_string(script_arena(script), UNREAD_STRING));
        script_add_value(values, FIELD_STRING, arena_printf(script_arena(script), "_text%d", i));
    }
}

static void add_call_entry(struct recording_script *script, bool with_strings)
{
    struct record_values values = {0};
    script_add_value(&values, FIELD_SIGNED, "syscall_nr");
    for (int i = 1; i <= FUNCTION_ARGUMENTS; i++)
        script_add_value(&values, FIELD_SIGNED, arena_printf(script_arena(script), "arg%d", i));
    if (with_strings) {
        script_add_value(&values, FIELD_SIGNED, "tid()");
        vector_each(context, &script->call_contexts)
            script_add_value(&values, context->field.kind, context->expression);
        add_call_strings(script, &values);
    }
    emit_for_call(script, EMITS_CALL_ENTRY, &values);
}

/* Starts the branch for the calls that meet a condition, or with none for the rest. */
static struct record_values begin_call_exit(struct recording_script *script, const char *condition)
{
    struct record_values values = {0};
    buffer_printf(&script->text, condition ? "if (%s) {\n" : "{\n", condition);
    script_add_value(&values, FIELD_SIGNED, "syscall_nr");
    script_add_value(&values, FIELD_SIGNED, "retval");
    return values;
}

/* The exit of a call with strings is sent even if it is rejected, since its entry may be waiting for them. */
static void add_call_exits(struct recording_script *script, const struct call_tests *tests)
{
    struct arena *arena = script_arena(script);
    const struct call_numbers *numbers = &script->numbers;
    const char *sends_messages =
        arena_printf(arena, "syscall_nr == %d || syscall_nr == %d", numbers->sendmmsg, numbers->recvmmsg);
    bool counts_bytes = script->calls[numbers->sendmmsg][true] || script->calls[numbers->recvmmsg][true];
    if (counts_bytes)
        buffer_printf(
            &script->text,
            "if (%s) for (_i = 0; _i < retval; _i++) _bytes += user_uint32(arg2 + %zu * _i + %zu);\n",
            sends_messages, sizeof(struct mmsghdr), offsetof(struct mmsghdr, msg_len));
    write_tests(script, tests);
    buffer_add_text(&script->text, "if (!_is_accepted && !_is_unread && !_strings) next;\n");

    struct record_values values = begin_call_exit(script, "_strings");
    script_add_value(&values, FIELD_SIGNED, "_is_accepted");
    add_call_strings(script, &values);
    emit_for_call(script, EMITS_CALL_EXIT, &values);

    buffer_add_text(&script->text, "else ");
    values = begin_call_exit(script,
                             arena_printf(arena, "syscall_nr == %d || syscall_nr == %d || syscall_nr == %d",
                                          numbers->pipe, numbers->pipe2, numbers->socketpair));
    for (size_t end = 0; end < 2; end++)
        script_add_value(&values, FIELD_SIGNED, pair_expression(script, end));
    emit_for_call(script, EMITS_CALL_EXIT, &values);

    if (counts_bytes) {
        buffer_add_text(&script->text, "else ");
        values = begin_call_exit(script, sends_messages);
        script_add_value(&values, FIELD_SIGNED, "_bytes");
        emit_for_call(script, EMITS_CALL_EXIT, &values);
    }

    buffer_add_text(&script->text, "else ");
    values = begin_call_exit(script, NULL);
    emit_for_call(script, EMITS_CALL_EXIT, &values);
}

/* By the exit of an exec, the memory that had its path is gone. */
static void add_exec_path(struct recording_script *script)
{
    struct record_values values = {0};
    buffer_add_text(&script->text, "probe kernel.trace(\"sched_process_exec\") {\n");
    script_test_tracking(script, DOMAIN_KERNEL);
    script_test_target(script, NULL);
    script_add_value(&values, FIELD_STRING, "kernel_string($bprm->filename, \"\")");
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

/* `table` has 0 for a call that is not wanted, and otherwise 1 more than its bits for strings. */
static void add_call_probes(struct recording_script *script, const char *table,
                            const struct call_tests tests[2])
{
    begin_call_probe(script, "", table);
    write_tests(script, &tests[false]);
    buffer_add_text(&script->text, "if (!_is_accepted && !_is_unread) next;\nif (_strings) {\n");
    add_call_entry(script, true);
    buffer_add_text(&script->text, "else {\n");
    add_call_entry(script, false);
    buffer_add_text(&script->text, "}\n");

    begin_call_probe(script, ".return", table);
    add_call_exits(script, &tests[true]);
    buffer_add_text(&script->text, "}\n");
    if (script->calls[script->numbers.execve][false] || script->calls[script->numbers.execveat][false])
        add_exec_path(script);
}

static rule_list rules_for_call(const struct recording_script *script, const char *name)
{
    return plan_accepting(script_arena(script), script->plan,
                          (struct event_identity){RULE_SYSCALL, name, lttng_call_name(name), LEVEL_NONE});
}

bool script_add_calls(struct recording_script *script, struct problem *problem)
{
    char table[CALL_UNKNOWN + 2] = {0};
    struct call_tests tests[2] = {0};
    rule_list for_unknown = rules_for_call(script, "unknown");
    bool wants_any = for_unknown.count;
    bool ok = true;
    script->numbers = find_call_numbers(arch_of_host(script->host));
    for (size_t end = 0; end < 2; end++)
        memset(tests[end].table, FIRST_LETTER, CALL_UNKNOWN + 1);
    memset(table, FIRST_LETTER + wants_any, CALL_UNKNOWN + 1);
    for (size_t place = CALL_UNKNOWN; wants_any && place < CALL_PLACES; place++)
        add_unknown_calls(script, place);
    if (wants_any)
        ok = add_call_tests(script, CALL_UNKNOWN, &for_unknown, tests);
    for (size_t end = 0; end < 2; end++)
        memset(tests[end].table, tests[end].table[CALL_UNKNOWN], CALL_UNKNOWN);

    for (const struct syscall *call = arch_of_host(script->host)->syscalls; ok && call->name; call++) {
        size_t place = (size_t)call->number;
        rule_list rules = rules_for_call(script, call->name);
        table[place] = tests[false].table[place] = tests[true].table[place] = FIRST_LETTER;
        if (!rules.count)
            continue;
        unsigned strings = add_call(script, call);
        table[place] = (char)(FIRST_LETTER + 1 + strings);
        ok = add_call_tests(script, place, &rules, tests);
        if (strings && rules.items[0]->filter)
            leave_to_recorder(script, place, &rules);
        wants_any = true;
    }
    if (ok && wants_any)
        add_call_probes(script, table, tests);
    return ok || problem_set(problem, "system calls can have %d different filters", UCHAR_MAX - FIRST_LETTER);
}
