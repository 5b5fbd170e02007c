/* process.begin and process.end, and the same for threads. A path limits them to one program. */
#include <string.h>

#include "lang/syntax/unparse.h"
#include "probes/files.h"

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    if (!point_has_texts(point, shape, problem))
        return;
    const struct node *name = point_argument(point, "process");
    const char *program = name ? probes_find_file(probes, name->text, problem) : "";
    if (!program)
        return;
    static const enum process_event EVENTS[2][2] = {{PROCESS_BEGIN, PROCESS_END}, {THREAD_BEGIN, THREAD_END}};
    struct site *site = site_add(probes, &process_family, sizeof *site, point_text(probes->arena, point),
                                 PROBE_PROCESS, found);
    site->attachment.process.program = program;
    site->attachment.process.event = EVENTS[strstr(shape, ".thread") != NULL][strstr(shape, ".end") != NULL];
}

static const char *const SHAPES[] = {
    "process.begin",      "process(...).begin",      "process.end",
    "process(...).end",   "process.thread.begin",    "process(...).thread.begin",
    "process.thread.end", "process(...).thread.end", NULL};

const struct family process_family = {SHAPES, resolve, NULL};
