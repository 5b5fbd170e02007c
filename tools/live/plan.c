#include "tools/live/plan.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo/elf_file.h"
#include "support/printable.h"
#include "trace/lttng_names.h"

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

struct rule rule_plain(enum rule_kind kind, enum domain domain, const char *pattern)
{
    return (struct rule){.kind = kind, .domain = domain, .pattern = pattern, .is_enabled = true};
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
        return rule_plain(RULE_SYSCALL, DOMAIN_KERNEL, part);
    part = domain == DOMAIN_USER ? NULL : between(arena, name, "kernel.trace(\"", "\")");
    if (part)
        return rule_plain(RULE_TRACEPOINT, DOMAIN_KERNEL, strchr(part, ':') ? strchr(part, ':') + 1 : part);
    if (strpbrk(name, ".("))
        return rule_plain(RULE_POINT, domain, name);
    if (domain != DOMAIN_KERNEL && strcmp(name, "tracef") == 0)
        return rule_plain(RULE_MARKER, DOMAIN_USER, TRACEF_EVENT);
    if (domain == DOMAIN_USER || (domain == DOMAINS && strchr(name, ':')))
        return rule_plain(RULE_MARKER, DOMAIN_USER, name);
    return rule_plain(RULE_TRACEPOINT, DOMAIN_KERNEL, name);
}

const char *rule_describe(struct arena *arena, const struct rule *rule)
{
    static const char *const KINDS[RULE_KINDS] = {
        "tracepoint", "system call", "marker", "probe point", "probe", "function", "user-space probe"};
    struct buffer text = {0};
    buffer_printf(&text, "%s (%s%s%s) [%s]", rule->pattern, KINDS[rule->kind], rule->location ? " at " : "",
                  rule->location ? rule->location : "", rule->is_enabled ? "enabled" : "disabled");
    if (rule->excluded.count)
        buffer_printf(&text, ", but not %s", text_list_join(arena, &rule->excluded, ","));
    if (rule->level.range != LEVELS_ALL)
        buffer_printf(&text, ", level %s %s", level_name(rule->level.level),
                      rule->level.range == LEVELS_ONLY ? "only" : "or more severe");
    if (rule->channel)
        buffer_printf(&text, ", channel %s", rule->channel);
    if (rule->filter)
        buffer_printf(&text, ", filter: %s", rule->filter->text);
    return printable_text(arena, buffer_finish(&text, arena));
}

bool rule_is_veto(const struct rule *rule)
{
    return !rule->is_enabled && !rule->filter && rule->level.range == LEVELS_ALL && !rule->excluded.count;
}

static bool are_same(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

static bool replaces(const struct rule *rule, const struct rule *old)
{
    return old->kind == rule->kind && are_same(old->pattern, rule->pattern) &&
           are_same(old->channel, rule->channel) &&
           are_same(old->filter ? old->filter->text : NULL, rule->filter ? rule->filter->text : NULL) &&
           old->level.range == rule->level.range && old->level.level == rule->level.level;
}

void plan_add(struct arena *arena, struct plan *plan, struct rule rule)
{
    size_t kept = 0;
    vector_each(old, &plan->rules)
        if (!replaces(&rule, old))
            plan->rules.items[kept++] = *old;
    plan->rules.count = kept;
    vector_push(arena, &plan->rules, rule);
}

static bool glob_names(const char *glob, struct event_identity event)
{
    if (fnmatch(glob, event.name, 0) == 0 || (event.other_name && fnmatch(glob, event.other_name, 0) == 0))
        return true;
    /* As in a probe point, a dash can stand for two underscores of a marker's name. */
    return event.kind == RULE_MARKER && strchr(glob, '-') &&
           marker_matches(&(struct marker){.provider = "", .name = event.name}, "", glob);
}

bool plan_rule_enables(const struct plan *plan, const struct rule *rule, struct event_identity event)
{
    vector_each(glob, &rule->excluded)
        if (glob_names(*glob, event))
            return false;
    for (const struct rule *later = rule + 1; later < plan->rules.items + plan->rules.count; later++)
        if (later->kind == event.kind && rule_is_veto(later) && glob_names(later->pattern, event))
            return false;
    return rule->is_enabled && level_passes(rule->level, event.level);
}

bool plan_rule_names(const struct plan *plan, const struct rule *rule, struct event_identity event)
{
    return rule->kind == event.kind && glob_names(rule->pattern, event) &&
           plan_rule_enables(plan, rule, event);
}

rule_list plan_accepting(struct arena *arena, const struct plan *plan, struct event_identity event)
{
    rule_list rules = {0};
    vector_each(rule, &plan->rules) {
        if (!plan_rule_names(plan, rule, event))
            continue;
        if (!rule->filter)
            rules.count = 0;
        if (!rules.count || rules.items[0]->filter)
            vector_push(arena, &rules, rule);
    }
    return rules;
}

bool plan_enables(const struct plan *plan, enum rule_kind kind, const char *name, const char *other_name)
{
    vector_each(rule, &plan->rules)
        if (plan_rule_names(plan, rule, (struct event_identity){kind, name, other_name, LEVEL_NONE}))
            return true;
    return false;
}

bool plan_has_domain(const struct plan *plan, enum domain domain)
{
    vector_each(rule, &plan->rules)
        if (rule->is_enabled && rule->domain == domain)
            return true;
    return false;
}
