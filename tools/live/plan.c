#include "tools/live/plan.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trace/lttng_names.h"

static const struct {
    const char *name, *expression;
} CONTEXTS[] = {{"pid", "pid()"},  {"tid", "tid()"},  {"ppid", "ppid()"},  {"procname", "execname()"},
                {"vpid", "pid()"}, {"vtid", "tid()"}, {"vppid", "ppid()"}, {"uid", "uid()"},
                {"gid", "gid()"},  {"vuid", "uid()"}, {"vgid", "gid()"}};

/* What stands between the two, or NULL. */
static const char *between(struct arena *arena, const char *text, const char *start, const char *end)
{
    size_t length = strlen(text);
    size_t outside = strlen(start) + strlen(end);
    if (length <= outside || strncmp(text, start, strlen(start)) != 0 ||
        strcmp(text + length - strlen(end), end) != 0)
        return NULL;
    return arena_text(arena, text + strlen(start), length - outside);
}

struct rule rule_for(struct arena *arena, const char *name, enum domain domain)
{
    static const char *const CALLS[][2] = {
        {"syscall.", ".return"}, {"syscall.", ""}, {"syscall_entry_", ""}, {"syscall_exit_", ""}};
    const char *part = NULL;
    /* SystemTap's other names for the same points */
    const char *usual =
        fnmatch("@(nd|tp|dw)_syscall.*", name, FNM_EXTMATCH) == 0 ? name + strlen("nd_") : name;
    for (size_t i = 0; i < COUNT_OF(CALLS) && !part && domain != DOMAIN_USER; i++)
        part = between(arena, usual, CALLS[i][0], CALLS[i][1]);
    if (part)
        return (struct rule){RULE_SYSCALL, DOMAIN_KERNEL, part, true};
    part = domain == DOMAIN_USER ? NULL : between(arena, name, "kernel.trace(\"", "\")");
    if (part)
        return (struct rule){RULE_TRACEPOINT, DOMAIN_KERNEL, strchr(part, ':') ? strchr(part, ':') + 1 : part,
                             true};
    if (strpbrk(name, ".("))
        return (struct rule){RULE_POINT, domain, name, true};
    if (domain != DOMAIN_KERNEL && strcmp(name, "tracef") == 0)
        return (struct rule){RULE_MARKER, DOMAIN_USER, TRACEF_EVENT, true};
    if (domain == DOMAIN_USER || (domain == DOMAINS && strchr(name, ':')))
        return (struct rule){RULE_MARKER, DOMAIN_USER, name, true};
    return (struct rule){RULE_TRACEPOINT, DOMAIN_KERNEL, name, true};
}

void plan_add(struct arena *arena, struct plan *plan, struct rule rule)
{
    size_t kept = 0;
    vector_each(old, &plan->rules)
        if (old->kind != rule.kind || strcmp(old->pattern, rule.pattern) != 0)
            plan->rules.items[kept++] = *old;
    plan->rules.count = kept;
    vector_push(arena, &plan->rules, rule);
}

const struct rule *plan_find(const struct plan *plan, enum rule_kind kind, const char *name,
                             const char *other_name)
{
    const struct rule *last = NULL;
    vector_each(rule, &plan->rules)
        if (rule->kind == kind &&
            (fnmatch(rule->pattern, name, 0) == 0 || fnmatch(rule->pattern, other_name, 0) == 0))
            last = rule;
    return last && last->is_enabled ? last : NULL;
}

bool plan_has_domain(const struct plan *plan, enum domain domain)
{
    vector_each(rule, &plan->rules)
        if (rule->is_enabled && rule->domain == domain)
            return true;
    return false;
}

const char *context_expression(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(CONTEXTS); i++)
        if (strcmp(CONTEXTS[i].name, name) == 0)
            return CONTEXTS[i].expression;
    return NULL;
}

enum context_state context_check(const char *name, enum domain domain, struct problem *problem)
{
    uint64_t config;
    uint32_t type;
    if (context_expression(name))
        return CONTEXT_USABLE;
    if (!lttng_counter(name, &type, &config)) {
        problem_describe(
            problem,
            "there is no context '%s'; there are pid, tid, ppid, procname, uid, gid, and counters such as "
            "perf:cache-misses and perf:major-faults",
            name);
        return CONTEXT_UNKNOWN;
    }
    if (domain != DOMAIN_KERNEL || strstr(name, ":thread:")) {
        problem_describe(problem, "%s is left out: counters are kept per CPU, and only for kernel events",
                         name);
        return CONTEXT_LACKING;
    }
    struct perf_event_attr counter = {
        .type = type, .size = sizeof counter, .config = config, .disabled = true};
    long descriptor = syscall(SYS_perf_event_open, &counter, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (descriptor >= 0) {
        close((int)descriptor);
        return CONTEXT_USABLE;
    }
    problem_describe(problem, "%s is left out: %s", name,
                     errno == EACCES || errno == EPERM ? "reading counters needs root or CAP_PERFMON"
                                                       : "this machine has no such counter");
    return CONTEXT_LACKING;
}

struct field context_field(struct arena *arena, const char *name)
{
    char *word = arena_text(arena, name, strlen(name));
    for (char *next = word; *next; next++)
        *next = isalnum((unsigned char)*next) ? *next : '_';
    if (!context_expression(name))
        return (struct field){word, FIELD_UNSIGNED, sizeof(uint64_t), false, NULL};
    return (struct field){word, strcmp(name, "procname") == 0 ? FIELD_STRING : FIELD_SIGNED, sizeof(int32_t),
                          false, NULL};
}
