#include "tools/record/output/trigger.h"

#include <string.h>

#include "compiler/compile.h"
#include "support/report.h"

const char *trigger_load(struct arena *arena, const char *path, struct problem *problem)
{
    const char *text = store_read_text(arena, path, problem);
    if (!text)
        return NULL;
    struct compile_options options = compile_defaults(arena);
    options.goal = GOAL_BUNDLE;
    options.runtime = RUNTIME_USER;
    options.runtime_is_given = true;
    struct compiled compiled;
    bool ok = compile_script(&options, (struct script){path, {text, strlen(text)}}, &compiled, problem);
    diagnostics_show(&compiled.diagnostics, false, COLOUR_IF_IT_SUITS);
    if (!ok && strstr(text, "kernel"))
        report_line("hint: this script runs inside programs; one with kernel probes runs by itself, and can "
                    "call snapshot() too");
    return ok ? text : NULL;
}
