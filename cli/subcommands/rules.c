/* What a named recording takes: enable-event, disable-event and add-context, as lttng has them. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/common.h"
#include "cli/live.h"
#include "cli/parser.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "tools/record/recordings.h"

struct choice {
    bool kernel, user, all, syscalls, tracepoints;
    const char *session;
    text_list names, excluded;
};

/* clang-format off */
#define COMMON_FLAGS(choice) \
    {'k', "kernel", NULL, "for the kernel", .is_given = &(choice)->kernel}, \
    {'u', "userspace", NULL, "for programs", .is_given = &(choice)->user}, \
    {'s', "session", "NAME", "the recording, if not the current one", .text = &(choice)->session}, \
    {'c', "channel", "NAME", .help = NULL}
/* clang-format on */

static const char *const TITLES[RULE_KINDS] = {"Kernel event", "System call", "User event", "Probe point"};

static enum domain read_choice(struct arena *arena, struct choice *choice, bool enables, int argc,
                               char **argv)
{
    const struct flag flags[] = {
        COMMON_FLAGS(choice),
        {'a', enables ? "all" : "all-events", NULL, "all events", .is_given = &choice->all},
        {0, "syscall", NULL, "the names are those of system calls", .is_given = &choice->syscalls},
        {0, "tracepoint", NULL, "with -k -a, leave the system calls out", .is_given = &choice->tracepoints},
        {'x', enables ? "exclude" : NULL, "LIST", "but not these", .list = &choice->excluded},
        {0},
    };
    text_list words =
        flags_parse(arena, argc, argv, (struct usage){"-k|-u EVENT,...|-a", 0, SIZE_MAX, flags});
    vector_each(word, &words)
        split_names(arena, *word, &choice->names);
    if (choice->kernel == choice->user)
        cli_fail("give one of --kernel (-k) and --userspace (-u)");
    if (choice->syscalls && !choice->kernel)
        cli_fail("--syscall needs --kernel");
    if (!choice->names.count == !choice->all)
        cli_fail("give either the names of events, or -a for all");
    return choice->kernel ? DOMAIN_KERNEL : DOMAIN_USER;
}

static struct rule rule_of(struct arena *arena, const struct choice *choice, enum domain domain,
                           const char *name)
{
    return choice->syscalls ? (struct rule){RULE_SYSCALL, DOMAIN_KERNEL, name, true}
                            : rule_for(arena, name, domain);
}

static void switch_rule(struct arena *arena, struct plan *plan, struct rule rule, bool enables)
{
    rule.is_enabled = enables;
    plan_add(arena, plan, rule);
    printf("%s %s is %s.\n", TITLES[rule.kind], rule.pattern, enables ? "enabled" : "disabled");
}

/* An unknown name is only warned of, so that a list that was written for another kernel still serves. */
int enable_event_main(struct arena *arena, int argc, char **argv)
{
    struct choice choice = {0};
    enum domain domain = read_choice(arena, &choice, true, argc, argv);
    struct store store = recordings_open(arena);
    struct recording recording = recordings_load(&store, choice.session);
    struct options options = {.arena = arena, .compiles = true};
    if (choice.kernel)
        recordings_require_kernel(&options);
    if (choice.all)
        vector_push(arena, &choice.names, "*");
    if (choice.all && choice.kernel && choice.syscalls == choice.tracepoints)
        vector_push(arena, &choice.names, choice.syscalls ? "kernel.trace(\"*\")" : "syscall.*");

    struct catalogue *catalogue = live_catalogue(&options);
    size_t count = 0;
    vector_each(name, &choice.names) {
        struct problem problem;
        struct rule rule = choice.all && name > choice.names.items ? rule_for(arena, *name, domain)
                                                                   : rule_of(arena, &choice, domain, *name);
        if (!catalogue_check(catalogue, &rule, &problem)) {
            fflush(stdout);
            report_warning("%s", problem.text);
            continue;
        }
        switch_rule(arena, &recording.plan, rule, true);
        count++;
    }
    if (!count)
        cli_fail("no event was enabled");
    vector_each(name, &choice.excluded)
        switch_rule(arena, &recording.plan, rule_of(arena, &choice, domain, *name), false);
    recordings_update(&store, &recording);
    return EXIT_SUCCESS;
}

int disable_event_main(struct arena *arena, int argc, char **argv)
{
    struct choice choice = {0};
    enum domain domain = read_choice(arena, &choice, false, argc, argv);
    struct store store = recordings_open(arena);
    struct recording recording = recordings_load(&store, choice.session);
    struct plan *plan = &recording.plan;
    vector_each(rule, &plan->rules)
        if (choice.all && rule->domain == domain &&
            (rule->kind == RULE_SYSCALL ? !choice.tracepoints : !choice.syscalls))
            rule->is_enabled = false;
    if (choice.all)
        printf("All %s are disabled.\n",
               choice.syscalls ? "system calls" : (choice.kernel ? "kernel events" : "user events"));
    vector_each(name, &choice.names) {
        struct rule rule = rule_of(arena, &choice, domain, *name);
        bool was_enabled = plan_find(plan, rule.kind, rule.pattern, rule.pattern);
        vector_each(old, &plan->rules) {
            if (old->kind == rule.kind && fnmatch(rule.pattern, old->pattern, 0) == 0) {
                was_enabled |= old->is_enabled;
                old->is_enabled = false;
            }
        }
        if (!was_enabled)
            cli_fail("'%s' is not enabled; 'tscript status' shows what is", *name);
        switch_rule(arena, plan, rule, false);
    }
    recordings_update(&store, &recording);
    return EXIT_SUCCESS;
}

int add_context_main(struct arena *arena, int argc, char **argv)
{
    struct choice choice = {0};
    const struct flag flags[] = {
        COMMON_FLAGS(&choice),
        {'t', "type", "CONTEXT", "pid, tid, ppid, procname, uid, gid, or a counter such as perf:cache-misses",
         .list = &choice.names},
        {0},
    };
    flags_parse(arena, argc, argv, (struct usage){"-k|-u -t CONTEXT...", 0, 0, flags});
    if (choice.kernel == choice.user || !choice.names.count)
        cli_fail("give one of --kernel (-k) and --userspace (-u), and each context with -t");
    enum domain domain = choice.kernel ? DOMAIN_KERNEL : DOMAIN_USER;
    struct store store = recordings_open(arena);
    struct recording recording = recordings_load(&store, choice.session);
    text_list added = {0};
    vector_each(name, &choice.names)
        if (live_add_context(NULL, arena, &recording.plan, domain, *name))
            vector_push(arena, &added, *name);
    if (!added.count)
        return EXIT_SUCCESS;
    recordings_update(&store, &recording);
    printf("%s events now carry %s.\n", choice.kernel ? "Kernel" : "User",
           text_list_join(arena, &added, ", "));
    return EXIT_SUCCESS;
}
