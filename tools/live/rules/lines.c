#include "tools/live/rules/lines.h"

#include <string.h>

static const char BLANKS[] = " \t";
static const char *const KINDS[RULE_KINDS] = {"tracepoint", "syscall",  "marker",         "point",
                                              "probe",      "function", "userspace-probe"};
static const char *const DOMAIN_NAMES[] = {[DOMAIN_KERNEL] = "kernel", [DOMAIN_USER] = "user"};

/* The first word of a line. */
enum verb {
    VERB_DISABLE,
    VERB_ENABLE,
    VERB_WITH,
    VERB_CONTEXT,
    VERB_TRACK,
};

static const char *const VERBS[] = {"disable", "enable", "with", "context", "track"};

/* What a line that starts with `with` says of the rule before it. */
enum detail {
    DETAIL_EXCLUDE,
    DETAIL_AS_SEVERE,
    DETAIL_ONLY,
    DETAIL_FILTER,
    DETAIL_CHANNEL,
};

static const char *const DETAILS[] = {"exclude", "loglevel", "loglevel-only", "filter", "channel"};

int line_take_word(char **line, const char *const *words, size_t count)
{
    const char *word = strsep(line, BLANKS);
    if (*line)
        *line += strspn(*line, BLANKS);
    for (size_t i = 0; word && i < count; i++)
        if (strcmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

static bool read_rule(struct arena *arena, struct plan *plan, enum domain domain, bool is_enabled, char *line)
{
    int kind = line_take_word(&line, KINDS, RULE_KINDS);
    if (kind < 0 || !line)
        return false;
    struct rule rule = rule_plain((enum rule_kind)kind, domain, line);
    rule.is_enabled = is_enabled;
    if (kind >= RULE_PROBE) {
        line_take_word(&line, NULL, 0);
        rule.location = line;
        if (!line || domain != DOMAIN_KERNEL)
            return false;
    }
    vector_push(arena, &plan->rules, rule);
    return true;
}

static bool read_detail(struct arena *arena, struct rule *rule, char *line)
{
    struct problem ignored;
    int detail = line_take_word(&line, DETAILS, COUNT_OF(DETAILS));
    if (detail < 0 || !line)
        return false;
    if (detail == DETAIL_FILTER)
        return !rule->filter && (rule->filter = filter_parse(arena, line, &ignored));
    if (detail == DETAIL_CHANNEL)
        return (rule->channel = line);
    if (detail == DETAIL_EXCLUDE) {
        vector_push(arena, &rule->excluded, line);
        return true;
    }
    rule->level.range = detail == DETAIL_ONLY ? LEVELS_ONLY : LEVELS_AS_SEVERE;
    return level_parse(line, &rule->level.level, &ignored);
}

static bool read_tracking(struct arena *arena, struct tracking *tracking, char *line)
{
    int which = line_take_word(&line, TRACKED_NAMES, TRACKED_IDS);
    if (which < 0 || !line)
        return false;
    struct id_set *set = &tracking->sets[which];
    set->is_limited = true;
    if (strcmp(line, "none") == 0)
        return true;
    uint32_t id;
    for (const char *word; (word = strsep(&line, ","));)
        if (!id_parse(word + strspn(word, BLANKS), &id) || !id_set_add(arena, set, id))
            return false;
    return true;
}

bool plan_read_line(struct arena *arena, struct plan *plan, const char *line)
{
    char *rest = arena_text(arena, line, strlen(line));
    int verb = line_take_word(&rest, VERBS, COUNT_OF(VERBS));
    if (verb == VERB_WITH)
        return plan->rules.count && read_detail(arena, &vector_last(&plan->rules), rest);
    int domain = line_take_word(&rest, DOMAIN_NAMES, COUNT_OF(DOMAIN_NAMES));
    if (verb < 0 || domain < 0 || !rest)
        return false;
    if (verb == VERB_TRACK)
        return domain == DOMAIN_KERNEL || *rest == 'v' ? read_tracking(arena, &plan->tracking[domain], rest)
                                                       : false;
    if (verb != VERB_CONTEXT)
        return read_rule(arena, plan, (enum domain)domain, verb == VERB_ENABLE, rest);
    vector_push(arena, &plan->contexts[domain], rest);
    return true;
}

static void write_detail(struct arena *arena, enum detail detail, const char *value, text_list *lines)
{
    if (value)
        vector_push(arena, lines,
                    arena_printf(arena, "  %s %s %s", VERBS[VERB_WITH], DETAILS[detail], value));
}

static void write_rule(struct arena *arena, const struct rule *rule, text_list *lines)
{
    vector_push(arena, lines,
                arena_printf(arena, "%s %s %s %s%s%s", VERBS[rule->is_enabled ? VERB_ENABLE : VERB_DISABLE],
                             DOMAIN_NAMES[rule->domain], KINDS[rule->kind], rule->pattern,
                             rule->location ? " " : "", rule->location ? rule->location : ""));
    vector_each(name, &rule->excluded)
        write_detail(arena, DETAIL_EXCLUDE, *name, lines);
    if (rule->level.range != LEVELS_ALL)
        write_detail(arena, rule->level.range == LEVELS_ONLY ? DETAIL_ONLY : DETAIL_AS_SEVERE,
                     level_name(rule->level.level), lines);
    write_detail(arena, DETAIL_FILTER, rule->filter ? rule->filter->text : NULL, lines);
    write_detail(arena, DETAIL_CHANNEL, rule->channel, lines);
}

/* All but its rules. */
static void write_domain(struct arena *arena, const struct plan *plan, enum domain domain, text_list *lines)
{
    vector_each(context, &plan->contexts[domain])
        vector_push(arena, lines,
                    arena_printf(arena, "%s %s %s", VERBS[VERB_CONTEXT], DOMAIN_NAMES[domain], *context));
    for (size_t i = 0; i < TRACKED_IDS; i++)
        if (plan->tracking[domain].sets[i].is_limited)
            vector_push(arena, lines,
                        arena_printf(arena, "%s %s %s %s", VERBS[VERB_TRACK], DOMAIN_NAMES[domain],
                                     TRACKED_NAMES[i], id_set_text(arena, &plan->tracking[domain].sets[i])));
}

void plan_write_lines(struct arena *arena, const struct plan *plan, text_list *lines)
{
    vector_each(rule, &plan->rules)
        write_rule(arena, rule, lines);
    write_domain(arena, plan, DOMAIN_KERNEL, lines);
    write_domain(arena, plan, DOMAIN_USER, lines);
}

static const char *text_of_domain(struct arena *arena, const struct plan *plan, enum domain domain)
{
    text_list lines = {0};
    vector_each(rule, &plan->rules)
        if (rule->domain == domain)
            write_rule(arena, rule, &lines);
    if (domain < COUNT_OF(DOMAIN_NAMES))
        write_domain(arena, plan, domain, &lines);
    return text_list_join(arena, &lines, "\n");
}

bool plans_differ(const struct plan *first, const struct plan *second, enum domain domain)
{
    struct arena arena = {0};
    bool differ = strcmp(text_of_domain(&arena, first, domain), text_of_domain(&arena, second, domain)) != 0;
    arena_free(&arena);
    return differ;
}
