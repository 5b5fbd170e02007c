/* begin, end, error and never. */
#include "probes/probes.h"

#include <string.h>

#include "lang/syntax/unparse.h"

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    static const char *const NAMES[] = {
        [PROBE_BEGIN] = "begin", [PROBE_END] = "end", [PROBE_ERROR] = "error", [PROBE_NEVER] = "never"};
    const struct point_component *component = point->components.items;
    if (component->argument && component->argument->kind != NODE_NUMBER) {
        problem_describe(problem, "%s takes a number, which orders its handlers", shape);
        return;
    }
    for (size_t kind = 0; kind < COUNT_OF(NAMES); kind++) {
        if (strcmp(NAMES[kind], component->name) != 0)
            continue;
        struct site *site =
            site_add(probes, &lifecycle_family, sizeof *site, point_text(probes->arena, point), kind, found);
        site->attachment.order = component->argument ? component->argument->number : 0;
    }
}

static const char *const SHAPES[] = {"begin", "begin(...)", "end",   "end(...)",
                                     "error", "error(...)", "never", NULL};

const struct family lifecycle_family = {SHAPES, resolve, NULL};
