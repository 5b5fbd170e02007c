#include "cli/live.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "compiler/compile.h"
#include "runtime/kernel/fitness.h"
#include "support/report.h"
#include "support/system/file.h"
#include "trace/folders.h"

enum {
    MANY_HANDLERS = 200
};

struct lister {
    struct point_lister lister;
    const struct options *options;
};

static bool list(struct point_lister *lister, const char *point, point_listing *found,
                 struct problem *problem)
{
    const struct options *given = ((struct lister *)lister)->options;
    struct options options = *given;
    /* An alias for markers binds to whatever the command goes on to load, so its own files say nothing. */
    if (strncmp(point, "process", strlen("process")) != 0) {
        options.command.program = NULL;
        options.run.processes.count = 0;
    }
    if (compile_listing(&options, point, found, problem))
        return true;
    /* An alias for a function with no path does need the target. */
    return run_has_target(&given->run) && compile_listing(given, point, found, problem);
}

const char *live_kernel_obstacle(const struct options *options)
{
    const char *obstacle = fitness_obstacle(&options->run, options->arena, RUNTIME_BPF);
    if (!obstacle || !fitness_obstacle(&options->run, options->arena, RUNTIME_KMOD))
        return NULL;
    return options->run.host && !options->remote.uses_sudo
               ? arena_printf(options->arena, "%s. On a host, --remote-sudo gives root", obstacle)
               : obstacle;
}

struct catalogue *live_catalogue(const struct options *options)
{
    struct lister lister = {{list}, options};
    struct catalogue catalogue = {.arena = options->arena,
                                  .host = options->run.host,
                                  .lister = arena_copy(options->arena, &lister, sizeof lister)};
    return arena_copy(options->arena, &catalogue, sizeof catalogue);
}

struct live_source *live_compile(const struct options *options, struct recording_script script)
{
    struct problem problem;
    script.catalogue = script.catalogue ? script.catalogue : live_catalogue(options);
    script.host = options->run.host;
    struct live_source *live = live_open(&script, &problem);
    if (!live)
        cli_fail("%s", problem.text);
    struct options own = *options;
    own.script_path = "<recording>";
    own.last_stage = STAGE_RUN;
    own.limits = live->limits;
    own.run.quiet = true;
    own.runtime = live->script.runs_in_kernel ? own.runtime : RUNTIME_USER;
    own.runtime_is_given |= !live->script.runs_in_kernel;
    if (live->script.runs_in_kernel && live->script.emissions.count > MANY_HANDLERS)
        report_note("compiling %zu probes, at about 40 a second", live->script.emissions.count);
    if (options->run.verbose)
        report_note("recording with this script:\n%s", live->script.text.bytes);
    compile_script(&own, NULL, (struct bundle_bytes){live->script.text.bytes, live->script.text.length},
                   &live->bundle);
    live->run = options->run;
    live->run.output = STDOUT_FILENO;
    return live;
}

/* Only whether there is a counter depends on the machine. */
enum context_state live_check_context(struct host *host, struct arena *arena, enum domain domain,
                                      const char *name, struct problem *problem)
{
    enum context_state state = context_check(name, domain, problem);
    if (!host || state == CONTEXT_UNKNOWN || domain != DOMAIN_KERNEL || context_expression(name))
        return state;
    const char *reason = host_ask_one(host, arena, ASK_COUNTER, name);
    problem_describe(problem, "%s", reason ? reason : "");
    return reason ? CONTEXT_LACKING : CONTEXT_USABLE;
}

bool live_add_context(struct host *host, struct arena *arena, struct plan *plan, enum domain domain,
                      const char *name)
{
    struct problem problem;
    enum context_state state = live_check_context(host, arena, domain, name, &problem);
    if (state == CONTEXT_UNKNOWN)
        cli_fail("%s", problem.text);
    if (state == CONTEXT_LACKING)
        report_warning("%s", problem.text);
    else
        text_list_add(arena, &plan->contexts[domain], name);
    return state == CONTEXT_USABLE;
}

const char *live_prepare_folder(struct arena *arena, const char *path)
{
    DIR *stream = make_folders(path) && access(path, W_OK) == 0 ? opendir(path) : NULL;
    const char *full = stream ? file_real_path(arena, path) : NULL;
    if (!full)
        cli_fail("cannot write a trace to '%s': %s", path, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0)
            cli_fail("'%s' is not empty; remove it, or name another folder", path);
    closedir(stream);
    return full;
}
