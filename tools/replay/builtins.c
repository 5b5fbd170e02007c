/* The library's functions stay as they are in a replay. The builtins beneath them are checked against what
 * the trace has, and those that describe a hit are swapped for ones that read the recorded event. */
#include <string.h>

#include "abi/recorded.h"
#include "lang/check/builtins.h"
#include "tools/replay/points.h"
#include "trace/lttng_names.h"
#include "trace/threads.h"

enum {
    NO_CONTEXT = -1,
    /* What only a running system can answer. */
    NEEDS_SYSTEM = BUILTIN_KERNEL | BUILTIN_KERNEL_SYMBOLS | BUILTIN_TASK_LAYOUT | BUILTIN_ARGUMENTS |
                   BUILTIN_USER_MEMORY | BUILTIN_USER_STACK | BUILTIN_USER_SYMBOLS | BUILTIN_USER_LINES,
};

static const struct swap {
    const char *builtin;
    enum recorded_fact fact;
    int thread_fact;     /* enum thread_fact, or NO_CONTEXT */
    const char *context; /* that would have recorded it */
} SWAPS[] = {
    {"wall_clock", FACT_TIME, NO_CONTEXT, NULL},
    {"cpu", FACT_CPU, NO_CONTEXT, NULL},
    {"tid", FACT_TID, THREAD_TID, "tid"},
    {"task_current", FACT_TASK, THREAD_TID, "tid"},
    {"pid", FACT_PID, THREAD_PID, "pid"},
    {"ppid", FACT_PPID, THREAD_PPID, "ppid"},
    {"execname", FACT_THREAD_NAME, THREAD_NAME, "procname"},
    {"uid", FACT_UID, NO_CONTEXT, "uid"},
    {"gid", FACT_GID, NO_CONTEXT, "gid"},
};

static const struct builtin TAKE_CALL = {"recorded_call", TYPE_LONG, "l", 0};
static const struct builtin CALL_NAME = {"recorded_call_name", TYPE_STRING, "l", 0};

struct check {
    const struct replay_probes *replay;
    struct program *program;
    const struct routine *handler;
    const struct event_type *type;  /* one that the handler sees, or NULL if it sees none */
    const struct routine **visitor; /* by routine: the last handler that was followed into it */
    const struct node *outermost;   /* the handler's own call */
    const char *missing;            /* context */
};

static bool is_named(const struct builtin *builtin, const char *name)
{
    return strcmp(builtin->name, name) == 0;
}

static const struct swap *swap_for(const struct builtin *builtin)
{
    for (size_t i = 0; i < COUNT_OF(SWAPS); i++)
        if (is_named(builtin, SWAPS[i].builtin))
            return &SWAPS[i];
    return NULL;
}

static bool can_answer(struct check *check, const struct node *node)
{
    const struct builtin *builtin = node->builtin;
    const struct swap *swap = swap_for(builtin);
    const struct site *site = site_of(check->handler);
    if (swap && swap->context && check->type) {
        check->missing = swap->context;
        if (swap->thread_fact != NO_CONTEXT)
            return threads_can_tell(check->replay->source, check->type, (enum thread_fact)swap->thread_fact);
        return event_type_context_or_virtual(check->type, swap->context) != NO_FIELD;
    }
    check->missing = NULL;
    if (swap || node->span.source == check->replay->tapset ||
        strncmp(builtin->name, "syscall_", strlen("syscall_")) == 0)
        return true;
    if (is_named(builtin, "user_string") || is_named(builtin, "kernel_string") || is_named(builtin, "memory"))
        return site->family == &recorded_family ? ((const struct recorded_site *)site)->gives_addresses
                                                : check->type != NULL;
    if (is_named(builtin, "argument") || is_named(builtin, "result"))
        return check->type && site->family != &recorded_family; /* a system call's are in its operands */
    return !(builtin->flags & NEEDS_SYSTEM) && !is_named(builtin, "register") &&
           !is_named(builtin, "user_address");
}

static bool check_node(struct check *check, const struct node *node, bool is_own)
{
    if (!node)
        return true;
    vector_each(child, &node->children)
        if (!check_node(check, *child, is_own))
            return false;
    if (is_own)
        check->outermost = node;
    if (node->kind == NODE_BUILTIN)
        return can_answer(check, node);
    for (const struct routine *function = node->kind == NODE_CALL ? node->function : NULL;
         function && check->visitor[function->number] != check->handler; function = function->fallback) {
        check->visitor[function->number] = check->handler;
        if (!check_node(check, function->body, function->unit == check->program->script))
            return false;
    }
    return true;
}

static void refuse(const struct check *check)
{
    struct program *program = check->program;
    const struct node *node = check->outermost;
    const char *what =
        node->text && *node->text != '_' ? arena_printf(program->arena, "%s()", node->text) : "this";
    program->diagnostics->cause = span_in_script(&check->handler->span);
    struct diagnostic *error =
        diagnose_error(program->diagnostics, node->span, TAG_NOT_RECORDED,
                       "%s needs %s, which the trace does not have", what,
                       check->missing ? arena_printf(program->arena, "the context '%s'", check->missing)
                                      : "the memory or the state of a running system");
    program->diagnostics->cause = NULL;
    text_list names = {0};
    for (size_t i = 0; check->type && i < check->type->fields.count; i++)
        vector_push(program->arena, &names, check->type->fields.items[i].name);
    if (check->type)
        error->hint = arena_printf(
            program->arena, "%s was recorded with %s%s", check->type->name,
            names.count ? text_list_join(program->arena, &names, ", ") : "no fields",
            check->missing ? arena_printf(program->arena, "; record it again with -t %s", check->missing)
                           : "");
}

static const struct event_type *type_seen_by(const struct event_source *source, const struct routine *handler)
{
    const struct attachment *attachment = &site_of(handler)->attachment;
    if (attachment->kind != PROBE_RECORDED)
        return NULL;
    if (attachment->recorded.events == RECORDED_ONE_TYPE)
        return source->types.items[attachment->recorded.type];
    /* All calls have the same contexts, so any will do where the handler's own is not in the trace. */
    const char *own = handler->name + strcspn(handler->name, ".");
    own += *own != '\0';
    const struct event_type *found = NULL;
    vector_each(type, &source->types) {
        bool is_exit;
        const char *call = lttng_call_of(source, *type, &is_exit);
        bool is_own =
            call && !is_exit && strlen(call) == strcspn(own, ".") && strncmp(own, call, strlen(call)) == 0;
        found = is_own || (call && !found) ? *type : found;
    }
    return found;
}

static void swap_builtins(struct arena *arena, struct node *node)
{
    if (!node)
        return;
    vector_each(child, &node->children)
        swap_builtins(arena, *child);
    if (node->kind != NODE_BUILTIN)
        return;
    const struct swap *swap = swap_for(node->builtin);
    if (swap) {
        node->builtin =
            builtin_find(node->builtin->result == TYPE_STRING ? "__recorded_string" : "__recorded_long");
        node_add(arena, node, node_number(arena, node->span, swap->fact));
        node_child(node, 0)->type = TYPE_LONG;
    } else if (is_named(node->builtin, "syscall_take")) {
        node->builtin = &TAKE_CALL;
    } else if (is_named(node->builtin, "syscall_name")) {
        node->builtin = &CALL_NAME;
    }
}

void replay_adapt(struct replay_probes *replay, struct program *program)
{
    struct check check = {replay, program,
                          .visitor =
                              arena_array(program->arena, const struct routine *, program->routines.count)};
    vector_each(handler, &program->handlers) {
        vector_push(program->arena, &replay->handlers, *handler);
        check.handler = *handler;
        check.type = type_seen_by(replay->source, *handler);
        if (site_of(*handler)->attachment.kind != PROBE_NEVER &&
            !check_node(&check, (*handler)->body, true)) {
            refuse(&check);
            return;
        }
    }
    vector_each(routine, &program->routines) {
        swap_builtins(program->arena, (*routine)->body);
        (*routine)->effects.builtin_flags &= ~(unsigned)NEEDS_SYSTEM;
    }
}
