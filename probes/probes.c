#include "probes/probes.h"

#include <fnmatch.h>
#include <string.h>

#include "abi/builtin_numbers.h"
#include "abi/kernel.h"
#include "lang/check/builtins.h"
#include "lang/syntax/unparse.h"
#include "probes/prologue.h"
#include "probes/typed/typed.h"
#include "support/system/file.h"

static const struct family *const FAMILIES[] = {
    &lifecycle_family,  &timer_family,           &marker_family,   &process_family, &user_function_family,
    &tracepoint_family, &kernel_function_family, &syscall_family,  &perf_family,    &kernel_statement_family,
    &channel_family,    &visit_family,           &netfilter_family};

static bool is_numbered(const struct point_component *component, const char *name)
{
    return strcmp(component->name, name) == 0 && component->argument &&
           component->argument->kind == NODE_NUMBER;
}

/* Takes out what any family's point may have: a process by its id, and .maxactive(N). */
static bool take_common_parts(struct probes *probes, struct point *point, pid_t *pid, uint64_t *most_calls,
                              struct problem *problem)
{
    enum {
        MOST_CALLS = 1 << 20
    };
    struct arena *arena = probes->arena;
    struct point_component *parts = point->components.items =
        arena_copy(arena, point->components.items, point->components.count * sizeof *parts);
    size_t last = point->components.count - 1;
    if (last && is_numbered(&parts[last], "maxactive") && strcmp(parts[last - 1].name, "return") == 0) {
        *most_calls = (uint64_t)parts[--point->components.count].argument->number;
        if (*most_calls > MOST_CALLS)
            return problem_set(problem, "maxactive takes a number up to %d", MOST_CALLS);
    }
    if (!is_numbered(parts, "process"))
        return true;
    *pid = (pid_t)parts->argument->number;
    const char *program =
        probes->host ? NULL : file_real_path(arena, arena_printf(arena, "/proc/%d/exe", *pid));
    if (!program)
        return problem_set(
            problem, "cannot find the program of process %d on this machine; name its file, and give -x",
            *pid);
    parts->argument = node_named(arena, NODE_STRING, parts->argument->span, program);
    return true;
}

static void resolve(struct provider *provider, const struct point *written, binding_list *found,
                    struct problem *problem)
{
    struct probes *probes = (struct probes *)provider;
    struct point *point = arena_copy(probes->arena, written, sizeof *written);
    pid_t pid = 0;
    uint64_t most_calls = 0;
    if (!take_common_parts(probes, point, &pid, &most_calls, problem))
        return;
    const char *shape = point_shape(probes->arena, point);
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const char *const *known = FAMILIES[i]->shapes; *known; known++)
            if (fnmatch(*known, shape, 0) == 0)
                FAMILIES[i]->resolve(probes, point, shape, found, problem);
    vector_each(binding, found) {
        struct site *site = (struct site *)*binding;
        if (pid)
            site->guard =
                arena_printf(probes->arena, "%sif (pid() != %d) next;", site->guard ? site->guard : "", pid);
        if (site->attachment.kind == PROBE_RETURN)
            site->attachment.function.most_calls = most_calls;
    }
}

static struct node *read_context(struct provider *provider, struct binding *binding, struct node *expression,
                                 struct problem *problem)
{
    struct probes *probes = (struct probes *)provider;
    struct site *site = (struct site *)binding;
    const struct node *root = typed_root(expression);
    if (node_is_named(root, "@enumname") && root->children.count == 1 &&
        typed_root(node_child(root, 0))->kind == NODE_CONTEXT && !(site && site->is_typed)) {
        problem_describe(problem, "this variable has no type here; write @enumname(VALUE, \"TYPE\")");
        return NULL;
    }
    if (root->kind != NODE_CONTEXT)
        return typed_read(probes, site, expression, problem);
    if (!site) {
        problem_describe(problem, "%s can be read only in a probe's handler; pass it to the function",
                         root->text);
        return NULL;
    }
    problem_describe(problem, "no variable '%s' in probe %s, which has %s", root->text, binding->text,
                     probe_variables_text(probes->arena, &site->variables, "none"));
    struct node *value =
        site->family->read_variable ? site->family->read_variable(probes, site, expression, problem) : NULL;
    if (!value && strcmp(root->text, "$return") == 0 && !strstr(binding->text, ".return"))
        problem_describe(problem, "%s; $return exists only in a .return probe", problem->text);
    return value;
}

static void list_points(struct provider *provider, text_list *points)
{
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const char *const *shape = FAMILIES[i]->shapes; *shape; shape++)
            if (**shape != '_' && !strstr(*shape, ".__"))
                vector_push(((struct probes *)provider)->arena, points, *shape);
}

static void add_prologue(struct provider *provider, struct program *program, struct routine *handler)
{
    if (site_of(handler)->guard)
        prologue_add(program, handler, site_of(handler)->guard);
    if (site_of(handler)->add_prologue)
        site_of(handler)->add_prologue((struct probes *)provider, program, handler);
}

void pair_by_thread(struct probes *probes, struct site *entry, bool nests, struct span span,
                    struct pairing *pairing)
{
    *pairing = (struct pairing){.entry = &entry->binding, .nests = nests};
    pairing->key[0] = builtin_call(probes, span, "__task_current", NULL);
    pairing->key[1] = node_number(probes->arena, span, 0);
    pairing->key[2] = node_number(probes->arena, span, 0);
    for (size_t i = 0; i < COUNT_OF(pairing->key); i++)
        pairing->entry_key[i] = node_copy(probes->arena, pairing->key[i]);
}

static bool pair(struct provider *provider, struct binding *binding, struct span span,
                 struct pairing *pairing)
{
    struct probes *probes = (struct probes *)provider;
    struct site *site = (struct site *)binding;
    if (site->pair)
        site->pair(probes, site, span, pairing);
    else if (site->attachment.kind == PROBE_RETURN)
        pair_by_thread(probes, typed_entry_site(probes, site, PROBE_FUNCTION), true, span, pairing);
    return pairing->entry;
}

static uint64_t implied_in_program(const struct arch_registers *registers, unsigned flags)
{
    uint64_t wanted = flags & BUILTIN_REGISTERS ? registers->named : 0;
    if (flags & BUILTIN_ARGUMENTS)
        wanted |= registers->arguments | registers->result | UINT64_C(1) << registers->sp;
    if (flags & BUILTIN_USER_STACK)
        wanted |= registers->unwinding;
    if (flags & BUILTIN_USER_ADDRESS)
        wanted |= UINT64_C(1) << registers->pc;
    return wanted << FIRST_REGISTER_BIT |
           (flags & BUILTIN_SETS_REGISTER ? UINT64_C(1) << WRITES_REGISTERS_BIT : 0);
}

static uint64_t implied_operands(const struct site *site, unsigned builtin_flags)
{
    enum probe_kind kind = site->attachment.kind;
    uint64_t arguments = (UINT64_C(1) << FUNCTION_ARGUMENTS) - 1;
    uint64_t result = UINT64_C(1) << RETURN_OPERAND;
    if (kind == PROBE_USER_CODE && builtin_flags & BUILTIN_ARGUMENTS)
        return implied_in_program(&site->arch->registers, builtin_flags) | 1 << USER_BOUNDS_OPERAND |
               (site->is_go ? site->arch->registers.go_arguments << FIRST_REGISTER_BIT : 0);
    if (probe_kind_is_in_program(kind))
        return implied_in_program(&site->arch->registers, builtin_flags);
    if (builtin_flags & BUILTIN_REGISTERS && kind == PROBE_FUNCTION)
        arguments |= site->arch->registers.named << FIRST_REGISTER_BIT;
    if (!(builtin_flags & BUILTIN_ARGUMENTS))
        return 0;
    if (kind == PROBE_FUNCTION || kind == PROBE_RETURN)
        return kind == PROBE_FUNCTION ? arguments : result;
    return site->has_arguments ? arguments | result : 0;
}

struct attachment site_attachment(struct arena *arena, const struct site *site, unsigned builtin_flags)
{
    struct attachment attachment = site->attachment;
    attachment.operands |= implied_operands(site, builtin_flags);
    if (attachment.kind == PROBE_USER_CODE)
        attachment.code.wants_point = (builtin_flags & BUILTIN_SITE_POINT) != 0;
    vector_each(preferred, &site->binding.preferred) {
        const struct attachment *other = &((const struct site *)*preferred)->attachment;
        if (attachment.kind == PROBE_MARKER && other->kind == PROBE_MARKER)
            vector_push(arena, &attachment.marker.preferred, other->marker.pattern);
    }
    return attachment;
}

bool site_can_have_row(const struct site *site)
{
    enum probe_kind kind = site->attachment.kind;
    return (site->from_wildcard || site->is_one_of_many) &&
           (kind == PROBE_FUNCTION || kind == PROBE_RETURN || kind == PROBE_TRACEPOINT);
}

struct node *site_add_label(struct probes *probes, struct site *site, struct site_label label,
                            struct node *value)
{
    struct node *number = node_number(probes->arena, value->span, (int64_t)site->labels.count);
    vector_push(probes->arena, &site->labels, label);
    return builtin_call(probes, value->span, "__labelled", number, value, NULL);
}

void probes_init(struct probes *probes, struct kernel *kernel)
{
    *probes =
        (struct probes){.provider = {resolve, read_context, list_points, add_prologue, pair, false, {0}},
                        .arena = kernel->arena,
                        .kernel = kernel,
                        .host = kernel->host};
}

struct site *site_add(struct probes *probes, const struct family *family, size_t size, const char *text,
                      enum probe_kind kind, binding_list *found)
{
    struct site *site = arena_alloc(probes->arena, size);
    enum phase phase = probe_traits(kind)->place == RUNS_BESIDE ? PHASE_BESIDE : PHASE_ALONE;
    site->binding = (struct binding){.text = text, .phase = probe_kind_is_event(kind) ? PHASE_EVENT : phase};
    site->family = family;
    site->arch = probes->kernel->arch;
    site->attachment = (struct attachment){.kind = kind};
    site->variables_known = true;
    vector_push(probes->arena, found, &site->binding);
    return site;
}

bool point_has_texts(const struct point *point, const char *shape, struct problem *problem)
{
    vector_each(component, &point->components)
        if (component->argument && component->argument->kind != NODE_STRING)
            return problem_set(problem, "each argument of %s must be a string", shape);
    return true;
}

const struct node *point_argument(const struct point *point, const char *name)
{
    vector_each(component, &point->components)
        if (strcmp(component->name, name) == 0)
            return component->argument;
    return NULL;
}
