#include "cli/recording/rules.h"

#include <stdio.h>

#include "cli/common.h"

static const char *const TITLES[RULE_KINDS] = {"Kernel event",    "System call", "User event",
                                               "Probe point",     "Probe",       "Function probe",
                                               "User-space probe"};

enum domain choice_domain(const struct choice *choice)
{
    if (choice->kernel == choice->user)
        cli_fail("give one of --kernel (-k) and --userspace (-u)");
    return choice->kernel ? DOMAIN_KERNEL : DOMAIN_USER;
}

enum domain read_choice(struct arena *arena, struct choice *choice, const struct option_row *rows, int argc,
                        char **argv)
{
    text_list words =
        parse_subcommand(arena, argc, argv, (struct usage){"-k|-u EVENT,...|-a", 0, SIZE_MAX, rows, NULL});
    vector_each(word, &words)
        text_list_add_split(arena, &choice->names, *word);
    enum domain domain = choice_domain(choice);
    if (choice->syscalls && !choice->kernel)
        cli_fail("--syscall needs --kernel");
    if (!choice->names.count == !choice->all)
        cli_fail("give either the names of events, or -a for all");
    if (choice->channel && !*choice->channel)
        choice->channel = NULL;
    return domain;
}

struct rule read_conditions(struct arena *arena, const struct conditions *conditions)
{
    struct rule rule = {0};
    struct problem problem;
    const char *level = conditions->as_severe ? conditions->as_severe : conditions->only_level;
    if (conditions->as_severe && conditions->only_level)
        cli_fail("give only one of --loglevel and --loglevel-only");
    if (level) {
        rule.level.range = conditions->as_severe ? LEVELS_AS_SEVERE : LEVELS_ONLY;
        cli_require(level_parse(level, &rule.level.level, &problem), &problem);
    }
    if (conditions->filter)
        cli_require((rule.filter = filter_parse(arena, conditions->filter, &problem)), &problem);
    return rule;
}

struct rule rule_of(struct arena *arena, const struct choice *choice, enum domain domain, const char *name)
{
    return choice->syscalls ? rule_plain(RULE_SYSCALL, DOMAIN_KERNEL, name) : rule_for(arena, name, domain);
}

void announce_rule(const struct rule *rule)
{
    printf("%s %s is %s.\n", TITLES[rule->kind], rule->pattern, rule->is_enabled ? "enabled" : "disabled");
}

void switch_rule(struct arena *arena, struct plan *plan, struct rule rule, bool enables)
{
    rule.is_enabled = enables;
    plan_add(arena, plan, rule);
    announce_rule(&rule);
}
