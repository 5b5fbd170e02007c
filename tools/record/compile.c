#include "tools/record/compile.h"

#include <string.h>

static struct plan rules_of(struct arena *arena, const struct recording *recording, enum domain domain)
{
    struct plan plan = {0};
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
        vector_push(arena, &plan->rules, (struct rule){RULE_MARKER, domain, "tscript:nothing", true});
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
    struct arena arena = {0};
    struct plan one = rules_of(&arena, first, domain);
    struct plan other = rules_of(&arena, second, domain);
    bool differs = one.rules.count != other.rules.count ||
                   strcmp(text_list_join(&arena, &first->plan.contexts[domain], " "),
                          text_list_join(&arena, &second->plan.contexts[domain], " ")) != 0;
    for (size_t i = 0; !differs && i < one.rules.count; i++) {
        const struct rule *a = &one.rules.items[i];
        const struct rule *b = &other.rules.items[i];
        differs = a->kind != b->kind || a->is_enabled != b->is_enabled || strcmp(a->pattern, b->pattern) != 0;
    }
    arena_free(&arena);
    return differs;
}
