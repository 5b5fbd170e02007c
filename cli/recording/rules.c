#include "cli/recording/rules.h"

#include <stdio.h>

#include "cli/common.h"

static const char *const TITLES[RULE_KINDS] = {"Kernel event", "System call", "User event", "Probe point"};

enum domain read_choice(struct arena *arena, struct choice *choice, bool enables, int argc, char **argv)
{
    const struct option_row rows[] = {
        CHOICE_ROWS(choice),
        {'a', enables ? "all" : "all-events", NULL, "all events", .is_given = &choice->all},
        {0, "syscall", NULL, "the names are those of system calls", .is_given = &choice->syscalls},
        {0, "tracepoint", NULL, "with -k -a, leave the system calls out", .is_given = &choice->tracepoints},
        /* For disable-event, the table ends here. */
        {enables ? 'x' : 0, enables ? "exclude" : NULL, "LIST", "but not these", .list = &choice->excluded},
        {0},
    };
    text_list words =
        parse_subcommand(arena, argc, argv, (struct usage){"-k|-u EVENT,...|-a", 0, SIZE_MAX, rows, NULL});
    vector_each(word, &words)
        text_list_add_split(arena, &choice->names, *word);
    if (choice->kernel == choice->user)
        cli_fail("give one of --kernel (-k) and --userspace (-u)");
    if (choice->syscalls && !choice->kernel)
        cli_fail("--syscall needs --kernel");
    if (!choice->names.count == !choice->all)
        cli_fail("give either the names of events, or -a for all");
    return choice->kernel ? DOMAIN_KERNEL : DOMAIN_USER;
}

struct rule rule_of(struct arena *arena, const struct choice *choice, enum domain domain, const char *name)
{
    return choice->syscalls ? rule_plain(RULE_SYSCALL, DOMAIN_KERNEL, name) : rule_for(arena, name, domain);
}

void switch_rule(struct arena *arena, struct plan *plan, struct rule rule, bool enables)
{
    rule.is_enabled = enables;
    plan_add(arena, plan, rule);
    printf("%s %s is %s.\n", TITLES[rule.kind], rule.pattern, enables ? "enabled" : "disabled");
}
