/* tscript enable-event: adds events to a recording. */
#include <stdio.h>
#include <string.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "tools/live/catalogue.h"
#include "tools/live/rules/locations.h"

struct request {
    struct choice choice;
    enum domain domain;
    struct conditions conditions;
    text_list excluded;
    const char *locations[RULE_KINDS];
};

typedef VECTOR(struct rule) new_rules;

static void read_request(struct arena *arena, struct request *request, int argc, char **argv)
{
    struct choice *choice = &request->choice;
    const struct option_row rows[] = {
        CHOICE_ROWS(choice),
        {'a', "all", NULL, "all events", .is_given = &choice->all},
        {0, "syscall", NULL, "the names are those of system calls", .is_given = &choice->syscalls},
        {0, "tracepoint", NULL, "with -k -a, leave the system calls out", .is_given = &choice->tracepoints},
        {'x', "exclude", "LIST", "but not these", .list = &request->excluded},
        CONDITION_ROWS(&request->conditions),
        {0, "probe", "PLACE", "make EVENT at SYMBOL, SYMBOL+OFFSET or an address in the kernel",
         .text = &request->locations[RULE_PROBE]},
        {0, "function", "SYMBOL", "make EVENT_entry and EVENT_exit at a function of the kernel's",
         .text = &request->locations[RULE_FUNCTION]},
        {0, "userspace-probe", "PLACE", "make EVENT, with -k, at PATH:FUNCTION or sdt:PATH:PROVIDER:MARKER",
         .text = &request->locations[RULE_USER_PROBE]},
        {0},
    };
    request->domain = read_choice(arena, choice, rows, argc, argv);
}

/* Those of --probe, --function and --userspace-probe. */
static new_rules located_rules(struct arena *arena, const struct request *request)
{
    const struct choice *choice = &request->choice;
    new_rules rules = {0};
    for (enum rule_kind kind = RULE_PROBE; kind < RULE_KINDS; kind++) {
        if (!request->locations[kind])
            continue;
        if (!choice->kernel)
            cli_fail("--probe, --function and --userspace-probe need --kernel; with -u, name a probe point "
                     "such as "
                     "'process(\"PATH\").function(\"NAME\")'");
        if (rules.count || choice->syscalls || choice->tracepoints)
            cli_fail("give only one of --tracepoint, --syscall, --probe, --function and --userspace-probe");
        if (choice->names.count != 1)
            cli_fail("give one name for the probe's event");
        struct problem problem;
        struct rule rule = rule_plain(kind, DOMAIN_KERNEL, *choice->names.items);
        rule.location = request->locations[kind];
        cli_require(location_settle(arena, &rule, &problem), &problem);
        vector_push(arena, &rules, rule);
    }
    return rules;
}

static new_rules named_rules(struct arena *arena, const struct request *request)
{
    const struct choice *choice = &request->choice;
    new_rules rules = {0};
    vector_each(name, &choice->names)
        vector_push(arena, &rules, rule_of(arena, choice, request->domain, *name));
    if (choice->all)
        vector_push(arena, &rules, rule_of(arena, choice, request->domain, "*"));
    if (choice->all && choice->kernel && choice->syscalls == choice->tracepoints)
        vector_push(arena, &rules,
                    rule_plain(choice->syscalls ? RULE_TRACEPOINT : RULE_SYSCALL, DOMAIN_KERNEL, "*"));
    return rules;
}

/* A name goes to the new rules of its own kind. Returns those that have none, which are disabled instead. */
static new_rules add_exclusions(struct arena *arena, const struct request *request, const new_rules *rules)
{
    new_rules others = {0};
    vector_each(name, &request->excluded) {
        struct rule excluded = rule_of(arena, &request->choice, request->domain, *name);
        bool has_rule = false;
        vector_each(rule, rules) {
            if (rule->kind == excluded.kind)
                text_list_add(arena, &rule->excluded, excluded.pattern);
            has_rule |= rule->kind == excluded.kind;
        }
        if (!has_rule)
            vector_push(arena, &others, excluded);
    }
    return others;
}

static void require_free_name(const struct plan *plan, const struct rule *rule)
{
    vector_each(old, &plan->rules)
        if (old->is_enabled && old->location && rule->location && strcmp(old->pattern, rule->pattern) == 0 &&
            (old->kind != rule->kind || strcmp(old->location, rule->location) != 0))
            cli_fail("'%s' is the event of another probe, at %s; choose another name, or disable that one",
                     old->pattern, old->location);
}

/* An unknown name is only warned of, so that a list that was written for another kernel still serves. */
int enable_event_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {0};
    read_request(arena, &request, argc, argv);
    struct rule conditions = read_conditions(arena, &request.conditions);
    if (request.domain == DOMAIN_KERNEL && conditions.level.range != LEVELS_ALL) {
        report_warning("the log level is ignored, as the kernel's events have none");
        conditions.level = (struct level_test){0};
    }
    new_rules rules = located_rules(arena, &request);
    rules = rules.count ? rules : named_rules(arena, &request);
    new_rules disabled = add_exclusions(arena, &request, &rules);
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, request.choice.session);
    if (request.domain == DOMAIN_KERNEL)
        cli_require_kernel_events(options_new(arena));

    struct catalogue catalogue = {.options = compile_defaults(arena)};
    struct problem problem;
    size_t count = 0;
    vector_each(rule, &rules) {
        if (!catalogue_check(&catalogue, rule, &problem)) {
            fflush(stdout);
            report_warning("%s", problem.text);
            continue;
        }
        require_free_name(&recording.plan, rule);
        rule->filter = conditions.filter;
        rule->level = conditions.level;
        rule->channel = request.choice.channel;
        switch_rule(arena, &recording.plan, *rule, true);
        count++;
    }
    if (!count)
        cli_fail("no event was enabled");
    vector_each(rule, &disabled)
        switch_rule(arena, &recording.plan, *rule, false);
    return cli_status(recordings_update(&store, &recording, &problem), &problem);
}
