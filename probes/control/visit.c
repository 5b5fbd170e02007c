/* Visits to the targets' threads, from the controller. They are for tscript's own scripts. */
#include "probes/probes.h"

#include <string.h>

#include "lang/syntax/unparse.h"
#include "support/system/clock.h"

static const char *const SHAPES[VISIT_CHOICES + 1] = {[VISIT_FIRST] = "__visit.first",
                                                      [VISIT_LAST] = "__visit.last",
                                                      [VISIT_RUNNING] = "__visit.running(...)",
                                                      [VISIT_WAITING] = "__visit.waiting(...)"};

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    const struct node *period = point->components.items[1].argument;
    if (period && (period->kind != NODE_NUMBER || period->number <= 0 || period->number > SECOND)) {
        problem_describe(problem, "visits take a period in nanoseconds, of at most a second");
        return;
    }
    struct site *site =
        site_add(probes, &visit_family, sizeof *site, point_text(probes->arena, point), PROBE_VISIT, found);
    site->attachment.visit.period = period ? period->number : SECOND;
    for (size_t i = 0; i < VISIT_CHOICES; i++)
        if (strcmp(shape, SHAPES[i]) == 0)
            site->attachment.visit.threads = i;
}

const struct family visit_family = {SHAPES, resolve, NULL};
