/* syscall.NAME, syscall_any, and their returns.
 *
 * A point is one site on the tracepoint sys_enter or sys_exit, however many calls its wildcard matches. Its
 * handler gets a prologue that leaves unless the call is one of those, and then sets the variables that the
 * handler reads. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lang/syntax/unparse.h"
#include "probes/files.h"
#include "probes/kernel/syscall_variables.h"
#include "probes/prologue.h"

enum {
    SET_WORDS = SYSCALL_LIMIT / 64,
    FEW_CALLS = 3, /* are tested one by one */
};

typedef VECTOR(const struct syscall *) syscall_list;

struct syscall_site {
    struct site site;
    const char *prefix; /* "syscall", or one of its other names */
    bool is_any, matches_all, has_returned;
    syscall_list calls;
    syscall_variable_list common, *own; /* the second per call */
    struct program *program;
};

/* An expression that says whether the number is that of one of the calls. */
static const char *test_of(struct arena *arena, const syscall_list *calls, const char *number)
{
    struct buffer text = {0};
    uint64_t words[SET_WORDS] = {0};
    if (calls->count <= FEW_CALLS) {
        vector_each(call, calls)
            if ((*call)->number >= 0)
                buffer_printf(&text, "%s%s == %d", text.length ? " || " : "", number, (*call)->number);
        return text.length ? arena_printf(arena, "(%s)", buffer_finish(&text, arena)) : "0";
    }
    vector_each(call, calls)
        words[(*call)->number / 64] |= UINT64_C(1) << (*call)->number % 64;
    for (int i = 0; i < SET_WORDS; i++)
        if (words[i])
            buffer_printf(&text, "%s >> 6 == %d ? %#" PRIx64 " : ", number, i, words[i]);
    return arena_printf(arena, "((%s0) >> %s & 1)", buffer_finish(&text, arena), number);
}

static const struct syscall_variable *find_variable(const syscall_variable_list *variables, const char *name)
{
    vector_each(variable, variables)
        if (strcmp(variable->name, name) == 0)
            return variable;
    return NULL;
}

static const syscall_variable_list *own_variables(struct arena *arena, struct syscall_site *site, size_t call)
{
    if (!site->own[call].count)
        site->own[call] = syscall_own_variables(arena, site->calls.items[call]);
    return &site->own[call];
}

/* A variable is 0 or empty in those of a wildcard's calls that lack it. NULL if all do. */
static const char *value_of(struct arena *arena, struct syscall_site *site, const char *name)
{
    const struct syscall_variable *first = find_variable(&site->common, name);
    if (first)
        return first->value;
    text_list values = {0};
    struct map users = {0};
    for (size_t i = 0; i < site->calls.count; i++) {
        const struct syscall_variable *variable = find_variable(own_variables(arena, site, i), name);
        first = first ? first : variable;
        if (!variable || variable->is_string != first->is_string)
            continue;
        if (!map_get(&users, variable->value)) {
            map_put(arena, &users, variable->value, arena_new(arena, syscall_list));
            vector_push(arena, &values, variable->value);
        }
        vector_push(arena, (syscall_list *)map_get(&users, variable->value), site->calls.items[i]);
    }
    if (!first || site->calls.count == 1)
        return first ? first->value : NULL;
    const char *text = first->is_string ? "\"\"" : "0";
    const char *number = find_variable(&site->common, "$id")->value;
    vector_each(value, &values)
        text = arena_printf(arena, "%s ? %s : %s", test_of(arena, map_get(&users, *value), number), *value,
                            text);
    return text;
}

struct usage {
    struct arena *arena;
    text_list read, assigned;
};

/* A variable that the handler assigns before it reads it is its own, whatever the call offers. */
static void note_usage(struct usage *usage, const struct node *node)
{
    if (!node)
        return;
    if (node->kind == NODE_ASSIGN && node->operation == OP_NONE &&
        node_child(node, 0)->kind == NODE_VARIABLE) {
        note_usage(usage, node_child(node, 1));
        text_list_add(usage->arena, &usage->assigned, node_child(node, 0)->text);
        return;
    }
    if (node->kind == NODE_FOREACH)
        vector_each(key, &node_child(node, FOREACH_KEYS)->children)
            text_list_add(usage->arena, &usage->assigned, (*key)->text);
    if (node->kind == NODE_VARIABLE && !text_list_has(&usage->assigned, node->text))
        text_list_add(usage->arena, &usage->read, node->text);
    if (node->kind != NODE_IF) {
        vector_each(child, &node->children)
            note_usage(usage, *child);
        return;
    }
    /* What only one branch assigns may still be the call's afterwards. */
    vector_each(child, &node->children) {
        size_t before = usage->assigned.count;
        note_usage(usage, *child);
        usage->assigned.count = before;
    }
}

static bool asks_for_point(const struct node *node, const void *data)
{
    (void)data;
    return node->kind == NODE_CALL &&
           (strcmp(node->text, "pn") == 0 || strcmp(node->text, "pp") == 0 ||
            strcmp(node->text, "ppfunc") == 0 || strcmp(node->text, "probefunc") == 0);
}

/* pn() and pp() name the call, as if the wildcard had given a probe for each. */
static void add_renaming(struct buffer *text, const struct program *program, const struct routine *handler)
{
    const struct syscall_site *site = (const struct syscall_site *)site_of(handler);
    bool is_asked = node_any(handler->body, asks_for_point, NULL);
    vector_each(function, &program->script->functions)
        is_asked |= node_any((*function)->body, asks_for_point, NULL);
    if (!is_asked || site->is_any || !text_is_glob(site->site.binding.text))
        return;
    buffer_printf(text, "_point = \"%s.\" . %s . \"%s\"; _name = %s; __rename_point(_point, _name);\n",
                  site->prefix, find_variable(&site->common, "name")->value,
                  site->has_returned ? ".return" : "",
                  handler->name == handler->binding->text ? "_point" : "__point(1)");
}

static void add_guard(struct arena *arena, struct buffer *text, const struct syscall_site *site)
{
    /* At an entry, the tracepoint has the number, so most hits leave before anything is read. */
    const char *number = site->has_returned ? arena_printf(arena, "__operand(%d)", SYSCALL_NUMBER_OPERAND)
                                            : "__syscall_entered()";
    const char *test = site->matches_all ? arena_printf(arena, "(%s >>> 1 < %d)", number, SYSCALL_LIMIT / 2)
                                         : test_of(arena, &site->calls, number);
    if (site->is_any && site->has_returned)
        buffer_add_text(text, "if (__syscall_take(1) < 0) next;\n");
    else if (site->is_any)
        buffer_printf(text, "if (%s << 32 < 0 || __syscall_take(0) < 0) next;\n", number);
    else if (site->has_returned)
        buffer_printf(text, "if (__syscall_take(1) < 0 || !%s || __is_32_bit_call()) next;\n", test);
    else
        buffer_printf(text, "if (!%s || __is_32_bit_call() || __syscall_take(0) < 0) next;\n", test);
}

static void list_variables(struct arena *arena, const syscall_variable_list *variables,
                           struct routine *handler)
{
    probe_variable_list *listed = &site_of(handler)->variables;
    vector_each(variable, variables) {
        if (variable->is_listed && *variable->name != '$')
            text_list_add(arena, &handler->alias_names, variable->name);
        else if (variable->is_listed && !probe_variables_have(listed, variable->name))
            vector_push(arena, listed, (struct probe_variable){.name = variable->name});
    }
}

static bool reads_the_process(const struct node *node, const void *data)
{
    (void)data;
    return node->kind == NODE_CALL && (strstr(node->text, "user_") || strstr(node->text, "syscall_argument"));
}

static void add_prologue(struct probes *probes, struct program *program, struct routine *handler)
{
    struct arena *arena = probes->arena;
    struct syscall_site *site = (struct syscall_site *)site_of(handler);
    site->program = program;
    list_variables(arena, &site->common, handler);
    if (site->calls.count == 1 || (site->calls.count == 2 && site->calls.items[1]->number < 0))
        list_variables(arena, own_variables(arena, site, 0), handler);

    struct usage usage = {.arena = arena};
    note_usage(&usage, handler->body);
    if (program->is_listing && handler->name == handler->binding->text)
        usage.read = handler->alias_names;
    struct buffer text = {0};
    if (site->site.attachment.kind != PROBE_NEVER)
        add_guard(arena, &text, site);
    add_renaming(&text, program, handler);
    vector_each(name, &usage.read) {
        const char *value =
            map_get(&program->script->global_names, *name) ? NULL : value_of(arena, site, *name);
        if (value)
            buffer_printf(&text, "%s = %s;\n", *name, value);
    }
    const node_list *statements = &handler->body->children;
    size_t own_count = statements->count;
    prologue_add(program, handler, buffer_finish(&text, arena));
    for (size_t i = 0; i < statements->count - own_count; i++) {
        struct node *statement = statements->items[i];
        statement->can_wait = statement->kind == NODE_ASSIGN && node_any(statement, reads_the_process, NULL);
    }
}

static struct node *change_variable(struct probes *probes, struct syscall_site *site, struct node *change,
                                    struct problem *problem)
{
    const char *name = node_child(change, 0)->text;
    const char *value = value_of(probes->arena, site, name);
    const char *operand = value && !strchr(value, '?') ? strstr(value, "__operand(") : NULL;
    long number = operand ? strtol(operand + strlen("__operand("), NULL, 10) : -1;
    if (site->has_returned ? number == RETURN_OPERAND : number >= 0 && number < FUNCTION_ARGUMENTS)
        return builtin_call(probes, change->span, "__set_operand",
                            node_number(probes->arena, change->span, number), node_child(change, 1), NULL);
    if (value)
        problem_describe(
            problem,
            "%s cannot be changed here; one call's arguments can be at its start, and $return at its end",
            name);
    return NULL;
}

static struct node *read_variable(struct probes *probes, struct site *site, struct node *expression,
                                  struct problem *problem)
{
    if (expression->kind == NODE_ASSIGN && node_child(expression, 0)->kind == NODE_CONTEXT)
        return change_variable(probes, (struct syscall_site *)site, expression, problem);
    if (expression->kind != NODE_CONTEXT) {
        problem_describe(problem, "a system call's arguments are plain numbers; read what one points to with "
                                  "user_long() and its kin");
        return NULL;
    }
    struct syscall_site *own = (struct syscall_site *)site;
    const char *value = value_of(probes->arena, own, expression->text);
    /* `$flags$` is the argument as strace writes it. */
    size_t length = strcspn(expression->text + 1, "$");
    const char *plain = arena_text(probes->arena, expression->text, 1 + length);
    if (!value && length)
        value = value_of(probes->arena, own, arena_printf(probes->arena, "%s_str", plain + 1));
    if (!value && length && value_of(probes->arena, own, plain))
        value = arena_printf(probes->arena, "sprint(%s)", value_of(probes->arena, own, plain));
    if (!value && !length && expression->text[strlen(expression->text) - 1] == '$')
        value = value_of(probes->arena, own,
                         arena_text(probes->arena, expression->text, 2 + strcspn(expression->text + 2, "$")));
    return value ? node_child(prologue_parse(own->program, site->binding.text, value), 0) : NULL;
}

/* For @entry. A thread makes one call at a time. */
static void pair(struct probes *probes, struct site *site, struct span span, struct pairing *pairing)
{
    struct syscall_site *entry = arena_copy(probes->arena, site, sizeof *entry);
    entry->has_returned = false;
    entry->common = syscall_common_variables(probes->arena, entry->is_any, false);
    entry->site.attachment.tracepoint = "sys_enter";
    entry->site.variables = (probe_variable_list){0};
    entry->site.pair = NULL;
    pair_by_thread(probes, &entry->site, false, span, pairing);
}

static void add_site(struct probes *probes, struct syscall_site plan, const char *name, binding_list *found)
{
    struct arena *arena = probes->arena;
    const char *text = arena_printf(arena, "%s%s%s%s", plan.prefix, *name ? "." : "", name,
                                    plan.has_returned ? ".return" : "");
    bool exists = !plan.calls.count || plan.calls.items[0]->number >= 0;
    struct syscall_site *site = (struct syscall_site *)site_add(
        probes, &syscall_family, sizeof *site, text, exists ? PROBE_TRACEPOINT : PROBE_NEVER, found);
    plan.site = site->site;
    plan.site.attachment.tracepoint = plan.has_returned ? "sys_exit" : "sys_enter";
    plan.site.attachment.operands = 3;
    plan.site.add_prologue = add_prologue;
    plan.site.pair = plan.has_returned ? pair : NULL;
    plan.common = syscall_common_variables(arena, plan.is_any, plan.has_returned);
    plan.own = arena_array(arena, syscall_variable_list, plan.calls.count);
    *site = plan;
}

static void add_sites(struct probes *probes, struct syscall_site plan, const char *glob, binding_list *found)
{
    bool is_wildcard = text_is_glob(glob);
    if (!probes->is_listing || !is_wildcard) {
        plan.matches_all = is_wildcard && !glob[strspn(glob, "*")];
        add_site(probes, plan, glob, found);
        return;
    }
    syscall_list calls = plan.calls;
    vector_each(call, &calls) {
        plan.calls = (syscall_list){call, 1, 0};
        add_site(probes, plan, (*call)->name, found);
    }
}

static syscall_list find_calls(struct arena *arena, const struct arch *arch, const char *glob,
                               struct problem *problem)
{
    syscall_list calls = {0};
    text_list names = {0};
    for (const struct syscall *call = arch->syscalls; call->name; call++) {
        vector_push(arena, &names, call->name);
        if (syscall_matches(call, glob))
            vector_push(arena, &calls, call);
    }
    /* It comes last, and never matches. It is there for its variables. */
    const struct syscall *absent = syscall_of_others(arena, arch, glob);
    if (absent)
        vector_push(arena, &calls, absent);
    const char *suggestion = calls.count ? NULL : suggest_name(arena, glob, &names);
    problem_describe(problem, "%s has no system call \"%s\"; %s", arch->title, glob,
                     suggestion ? suggestion : "list them with -l 'syscall.*'");
    return calls;
}

/* process.syscall is syscall_any for the targets, or for one program. */
static void resolve_for_process(struct probes *probes, const struct point *point, binding_list *found,
                                struct problem *problem)
{
    const struct node *name = point_argument(point, "process");
    const char *program = name ? probes_find_program(probes, name->text) : NULL;
    if (name && !program) {
        problem_describe(problem, "cannot find the program '%s'", name->text);
        return;
    }
    struct point start = *point;
    start.components.count = 2;
    add_site(probes,
             (struct syscall_site){.prefix = point_text(probes->arena, &start),
                                   .is_any = true,
                                   .has_returned = point->components.count > 2},
             "", found);
    ((struct site *)vector_last(found))->guard = arena_printf(
        probes->arena, "if (target() && !target_set_pid(pid())) next; if (%s) next;",
        program ? arena_printf(probes->arena, "!__runs_program(%s)", prologue_quote(probes->arena, program))
                : "0");
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    const struct point_component *parts = point->components.items;
    struct syscall_site plan = {.prefix = parts[0].name, .is_any = strcmp(parts[0].name, "syscall_any") == 0};
    if (strcmp(parts[0].name, "process") == 0) {
        resolve_for_process(probes, point, found, problem);
        return;
    }
    size_t length = plan.is_any ? 1 : 2;
    if (strchr(shape, '(') || point->components.count > length + 1)
        return;
    const char *glob = plan.is_any ? "" : parts[1].name;
    const char *suffix = point->components.count > length ? parts[length].name : NULL;
    bool wants_entry = !suffix || strcmp(suffix, "call") == 0;
    bool wants_return = suffix ? fnmatch(suffix, "return", 0) == 0 : strstr(glob, "**") != NULL;
    if (!wants_entry && !wants_return)
        return;
    if (!plan.is_any)
        plan.calls = find_calls(probes->arena, probes->kernel->arch, glob, problem);
    if (!plan.is_any && !plan.calls.count)
        return;
    if (wants_entry)
        add_sites(probes, plan, glob, found);
    plan.has_returned = true;
    if (wants_return)
        add_sites(probes, plan, glob, found);
}

static bool can_fire_elsewhere(const struct program *program, const struct routine *handler)
{
    struct span body = handler->body->span;
    vector_each(other, &program->handlers)
        if ((*other)->body->span.source == body.source && (*other)->body->span.start == body.start &&
            site_of(*other)->attachment.kind != PROBE_NEVER)
            return true;
    return false;
}

void syscall_explain_silence(const struct program *program)
{
    vector_each(handler, &program->handlers) {
        const struct site *site = site_of(*handler);
        if (site->family != &syscall_family || site->attachment.kind != PROBE_NEVER ||
            (*handler)->is_optional || can_fire_elsewhere(program, *handler))
            continue;
        const char *name = ((const struct syscall_site *)site)->calls.items[0]->name;
        const char *successor = arena_printf(program->arena, "%sat", name);
        diagnose_warning(program->diagnostics, (*handler)->span, TAG_NO_MATCH,
                         "%s has no system call \"%s\", so this probe never fires", site->arch->title, name)
            ->hint = syscall_by_name(site->arch, successor)
                         ? arena_printf(program->arena, "probe syscall.%s too", successor)
                         : "add the call that takes its place, or put ? after the point";
    }
}

static const char *const SHAPES[] = {"syscall.*",
                                     "nd_syscall.*",
                                     "tp_syscall.*",
                                     "dw_syscall.*",
                                     "syscall_any",
                                     "syscall_any.return",
                                     "process.syscall",
                                     "process.syscall.return",
                                     "process(...).syscall",
                                     "process(...).syscall.return",
                                     NULL};

const struct family syscall_family = {SHAPES, resolve, read_variable};
