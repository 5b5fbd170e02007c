/* timer.profile: an interrupt on each CPU, whose handler sees whatever was running there. */
#include "lang/syntax/unparse.h"
#include "probes/probes.h"
#include "support/system/clock.h"

enum {
    DEFAULT_RATE = 250,
    HIGHEST_RATE = 50000
};

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    (void)shape;
    const struct node *rate = point_argument(point, "hz");
    if (rate && (rate->kind != NODE_NUMBER || rate->number < 1 || rate->number > HIGHEST_RATE)) {
        problem_describe(problem, "hz takes a number from 1 to %d", HIGHEST_RATE);
        return;
    }
    struct site *site =
        site_add(probes, &sample_family, sizeof *site, point_text(probes->arena, point), PROBE_SAMPLE, found);
    site->attachment.number = SECOND / (rate ? rate->number : DEFAULT_RATE);
}

static const char *const SHAPES[] = {"timer.profile", "timer.profile.tick", "timer.profile.freq.hz(...)",
                                     NULL};

const struct family sample_family = {SHAPES, resolve, NULL};
