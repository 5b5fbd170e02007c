#include "compiler/compile.h"

#include <string.h>

#include "compiler/choose.h"
#include "compiler/sysroot.h"
#include "compiler/tapsets.h"
#include "lang/syntax/unparse.h"
#include "probes/files.h"
#include "support/progress.h"

struct compilation {
    const struct compile_options *options;
    struct compiled *result;
    struct environment environment;
    struct library library;
    struct kernel kernel;
    struct probes probes; /* unless the hooks bring their own */
    struct program program;
};

static bool check_is_text(struct script script, struct problem *problem)
{
    struct bundle_bytes text = script.text;
    if (text.size > MAX_SCRIPT_BYTES)
        return problem_set(problem, "'%s' is larger than %d MiB, the limit for a script", script.name,
                           MAX_SCRIPT_BYTES >> 20);
    if (text.size >= 2 && (memcmp(text.bytes, "\xff\xfe", 2) == 0 || memcmp(text.bytes, "\xfe\xff", 2) == 0))
        return problem_set(problem, "'%s' is saved as UTF-16; save it as UTF-8", script.name);
    if (memchr(text.bytes, '\0', text.size))
        return problem_set(problem, "'%s' is not a script: it has NUL bytes%s", script.name,
                           strncmp(text.bytes, "\177ELF", 4) == 0 ? "; to probe a program, give it to -c"
                                                                  : "");
    return true;
}

static const char *read_kernel_config(void *kernel, const char *name)
{
    return kernel_config(kernel, name);
}

/* A bundle is given its targets when it is run. */
static const struct selection *selection_of(const struct compile_options *options)
{
    return options->goal != GOAL_BUNDLE && run_selects(options->run) ? &options->run->selection : NULL;
}

static struct probes *prepare_probes(struct compilation *compilation)
{
    const struct compile_options *options = compilation->options;
    const struct run_options *run = options->run;
    struct probes *probes = options->hooks ? options->hooks->probes : &compilation->probes;
    probes_init(probes, &compilation->kernel);
    probes->command = run->command ? run->command->program : NULL;
    probes->process = run->processes.count ? *run->processes.items : 0;
    if (options->program) {
        probes->command = options->program;
        probes->process = 0;
    }
    probes->has_selection = selection_of(options);
    probes->is_listing = goal_is_listing(options->goal);
    return probes;
}

static bool enter_sysroot(const struct compile_options *options, struct probes *probes,
                          struct problem *problem)
{
    const char *name = probes->command;
    probes->host = sysroot_host(options->arena, options->kernel_root, options->machine);
    probes->command = name ? probes_find_program(probes, name) : NULL;
    return !name || probes->command ||
           problem_set(problem, "there is no program '%s' in %s", name, options->kernel_root);
}

static bool prepare_library(struct compilation *compilation, struct problem *problem)
{
    const struct compile_options *options = compilation->options;
    struct library *library = &compilation->library;
    /* Conditionals are settled before a runtime can be chosen, and scripts expect SystemTap's names. */
    compilation->environment = (struct environment){
        .arguments = options->arguments,
        .runtime = runtime_systemtap_name(options->runtime_is_given ? options->runtime : RUNTIME_KMOD),
        .machine = compilation->kernel.arch->name,
        .kernel_release = compilation->kernel.is_unknown ? NULL : compilation->kernel.release,
        .systemtap_version = options->systemtap_version,
        .guru = options->guru,
        .kernel_config = read_kernel_config,
        .kernel = &compilation->kernel,
    };
    library_init(library, &compilation->result->diagnostics, &compilation->environment);
    if (options->hooks)
        options->hooks->before_tapsets(options->hooks, library);
    if (!tapsets_add(library, options->arena, compilation->kernel.arch, &options->include_folders,
                     selection_of(options), problem))
        return false;
    if (options->hooks)
        options->hooks->after_tapsets(options->hooks, library);
    return true;
}

static bool parse(struct compilation *compilation, struct script script, struct problem *problem)
{
    const struct compile_options *options = compilation->options;
    struct arena *arena = options->arena;
    *compilation->result = (struct compiled){.diagnostics.arena = arena};
    problem->text[0] = '\0';
    kernel_init(&compilation->kernel, arena, options->kernel_release, options->kernel_root);
    kernel_set_host(&compilation->kernel, options->run->host);
    if (!kernel_set_machine(&compilation->kernel, options->machine, options->kernel_release, problem))
        return false;
    struct probes *probes = prepare_probes(compilation);
    if ((compile_has_sysroot(options) && !enter_sysroot(options, probes, problem)) ||
        !prepare_library(compilation, problem) || !check_is_text(script, problem))
        return false;

    const struct source *source =
        source_new(arena, script.name, script.text.bytes, script.text.size, SOURCE_SCRIPT);
    compilation->program = (struct program){
        .arena = arena,
        .diagnostics = &compilation->result->diagnostics,
        .library = &compilation->library,
        .provider = &probes->provider,
        .is_listing = probes->is_listing,
        .skips_badvars = options->skips_badvars,
        .hides_unread_globals = options->hides_unread_globals,
        /* Whoever runs a bundle may add --listen. */
        .has_metrics = options->run->listen || options->goal == GOAL_BUNDLE,
        .script = parse_source(&compilation->library.reader, source),
    };
    return !compilation->result->diagnostics.error_count;
}

static void generate(struct compilation *compilation, struct buffer *text)
{
    const struct compile_options *options = compilation->options;
    struct program *program = &compilation->program;
    if (options->hooks)
        options->hooks->before_codegen(options->hooks, program);
    else
        syscall_explain_silence(program);
    enum runtime_kind runtime =
        options->hooks ? RUNTIME_USER : choose_runtime(options, program, &compilation->kernel);
    struct codegen_options codegen = {
        .runtime = runtime,
        .splits = choose_to_split(options, program, runtime),
        .limits = options->limits,
        .kernel = &compilation->kernel,
        .signing = options->signing,
        .definitions = options->guru ? options->definitions : (text_list){0},
        .merges = options->merges,
        .stays_here = options->hooks,
        .ir = options->goal == GOAL_IR ? text : NULL,
    };
    struct compiled *result = compilation->result;
    if (program->diagnostics->error_count || !codegen_build(program, &codegen, &result->bundle))
        return;
    result->ends = result->bundle;
    if (options->merges && options->goal == GOAL_RUN && compilation->kernel.arch != arch_native()) {
        codegen.stays_here = true;
        codegen_build(program, &codegen, &result->ends);
    }
}

static void reach_goal(struct compilation *compilation, struct buffer *text)
{
    enum compile_goal goal = compilation->options->goal;
    struct program *program = &compilation->program;
    if (goal == GOAL_PARSED) {
        unparse_unit(text, program->script);
        return;
    }
    if (compilation->options->listed_part) {
        listing_write_library(program, compilation->options->listed_part, text);
        return;
    }
    if (!program_elaborate(program))
        return;
    vector_each(diagnostic, &program->diagnostics->list) {
        (*diagnostic)->is_error = compilation->options->fails_on_warnings;
        program->diagnostics->error_count += (*diagnostic)->is_error;
    }
    if (program->diagnostics->error_count)
        return;
    if (goal_is_listing(goal))
        listing_write(program, goal == GOAL_VARIABLES, text);
    else if (goal == GOAL_ELABORATED)
        program_describe(program, text);
    else
        generate(compilation, text);
}

bool compile_script(const struct compile_options *options, struct script script, struct compiled *result,
                    struct problem *problem)
{
    struct compilation compilation = {.options = options, .result = result};
    struct buffer text = {0};
    progress_begin("compiling");
    bool is_parsed = parse(&compilation, script, problem);
    if (is_parsed)
        reach_goal(&compilation, &text);
    progress_end();
    result->text.size = text.length;
    result->text.bytes = buffer_finish(&text, options->arena);
    return is_parsed && !result->diagnostics.error_count;
}

bool compile_check_syntax(const struct compile_options *options, struct script script,
                          struct compiled *result, struct problem *problem)
{
    /* With these, a conditional may choose other text for another kernel or machine. */
    if (strstr(script.text.bytes, "kernel_v") || strstr(script.text.bytes, "CONFIG_") ||
        (strstr(script.text.bytes, "%(") && strstr(script.text.bytes, "arch")))
        return true;
    return parse(&(struct compilation){.options = options, .result = result}, script, problem);
}

struct script compile_listing_script(struct arena *arena, const char *point)
{
    const char *text = arena_printf(arena, "probe %s {}", point);
    return (struct script){"<input>", {text, strlen(text)}};
}

bool compile_list_events(const struct compile_options *options, const char *point, point_listing *found,
                         struct problem *problem)
{
    struct compile_options listing = *options;
    listing.goal = GOAL_VARIABLES;
    struct compiled result;
    struct compilation compilation = {.options = &listing, .result = &result};
    progress_begin("looking for events");
    bool ok = parse(&compilation, compile_listing_script(options->arena, point), problem) &&
              program_elaborate(&compilation.program);
    progress_end();
    vector_each(item, &result.diagnostics.list) {
        const struct diagnostic *error = *item;
        if (error->is_error)
            return problem_set(problem, "%s%s%s", error->text, error->hint ? "; " : "",
                               error->hint ? error->hint : "");
    }
    if (!ok)
        return false;
    listing_add_events(&compilation.program, found);
    return found->count || problem_set(problem, "it names no event");
}
