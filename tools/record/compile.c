#include "tools/record/compile.h"

#include <string.h>

#include "tools/live/rules/lines.h"

static struct plan rules_of(struct arena *arena, const struct recording *recording, enum domain domain)
{
    struct plan plan = {0};
    plan.tracking[domain] = recording->plan.tracking[domain];
    vector_each(rule, &recording->plan.rules)
        if (rule->domain == domain)
            vector_push(arena, &plan.rules, *rule);
    return plan;
}

struct live_source *recording_compile(struct arena *arena, const struct recording *recording,
                                      enum domain domain, struct problem *problem)
{
    struct catalogue *catalogue = arena_new(arena, struct catalogue);
    catalogue->options = compile_defaults(arena);
    struct plan *plan = arena_new(arena, struct plan);
    *plan = rules_of(arena, recording, domain);
    if (domain == DOMAIN_USER && !plan_has_domain(plan, domain))
        vector_push(arena, &plan->rules, rule_plain(RULE_MARKER, domain, "tscript:nothing"));
    vector_each(context, &recording->plan.contexts[domain])
        if (!catalogue_add_context(catalogue, plan, domain, *context, problem))
            return NULL;
    struct recording_script script = {.plan = plan,
                                      .catalogue = catalogue,
                                      .may_match_nothing = true,
                                      .runs_in_kernel = domain == DOMAIN_KERNEL};
    return live_open(&script, problem);
}

bool recording_compile_all(struct arena *arena, const struct recording *recording,
                           struct live_source *sources[DOMAINS], struct problem *problem)
{
    memset((void *)sources, 0, DOMAINS * sizeof(struct live_source *));
    for (enum domain domain = 0; domain < DOMAINS; domain++) {
        if (plan_has_domain(&recording->plan, domain) &&
            !(sources[domain] = recording_compile(arena, recording, domain, problem))) {
            recording_close_sources(sources);
            return false;
        }
        if (sources[domain])
            script_warn_of_filters(&sources[domain]->script);
    }
    return true;
}

void recording_close_sources(struct live_source *sources[DOMAINS])
{
    for (enum domain domain = 0; domain < DOMAINS; domain++) {
        if (sources[domain])
            events_close(&sources[domain]->source);
        sources[domain] = NULL;
    }
}

bool recording_differs(const struct recording *first, const struct recording *second, enum domain domain)
{
    return plans_differ(&first->plan, &second->plan, domain);
}
