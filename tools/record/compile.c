#include "tools/record/compile.h"

#include <string.h>

#include "tools/live/rules/lines.h"
#include "tools/record/output/trigger.h"

static struct plan rules_of(struct arena *arena, const struct recording *recording, enum domain domain)
{
    struct plan plan = {0};
    plan.tracking[domain] = recording->plan.tracking[domain];
    vector_each(rule, &recording->plan.rules)
        if (rule->domain == domain)
            vector_push(arena, &plan.rules, *rule);
    return plan;
}

/* A script needs its programs to be followed, even if only the kernel's events are recorded. */
struct recording recording_in_effect(struct arena *arena, const struct recording *recording)
{
    struct recording effective = *recording;
    effective.plan.rules.items = NULL;
    effective.plan.rules.count = effective.plan.rules.capacity = 0;
    vector_each(rule, &recording->plan.rules)
        if (!rule->is_enabled || !text_list_has(&recording->settings.channels[rule->domain].disabled,
                                                rule->channel ? rule->channel : DEFAULT_CHANNEL))
            vector_push(arena, &effective.plan.rules, *rule);
    if (recording->settings.flight.script && !plan_has_domain(&effective.plan, DOMAIN_USER))
        vector_push(arena, &effective.plan.rules, rule_plain(RULE_MARKER, DOMAIN_USER, "tscript:nothing"));
    return effective;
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
    const struct flight_settings *flight = &recording->settings.flight;
    if (!flight->is_on)
        script.buffer_size = recording->settings.channels[domain].buffer_size;
    script.addition_file = domain == DOMAIN_USER ? flight->script : NULL;
    if (script.addition_file && !(script.addition = trigger_load(arena, script.addition_file, problem)))
        return NULL;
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
