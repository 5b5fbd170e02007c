#include "compiler/compile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "compiler/choose.h"
#include "compiler/listing.h"
#include "compiler/tapsets.h"
#include "lang/syntax/unparse.h"
#include "probes/probes.h"
#include "support/progress.h"
#include "support/system/file.h"
#include "tools/replay/points.h"

struct compilation {
    const struct options *options;
    struct diagnostics diagnostics;
    struct environment environment;
    struct library library;
    struct kernel kernel;
    const struct event_source *trace; /* of --replay, or NULL */
    struct replay_probes points;
    struct program program;
    struct buffer text; /* what the last stage prints */
};

static void show_diagnostics(const struct compilation *compilation)
{
    const char *terminal = getenv("TERM");
    bool colour =
        isatty(STDERR_FILENO) && !getenv("NO_COLOR") && !(terminal && strcmp(terminal, "dumb") == 0);
    diagnostics_print(&compilation->diagnostics, stderr, !compilation->options->run.quiet, colour);
    if (compilation->diagnostics.error_count)
        exit(EXIT_FAILURE);
}

static const char *script_name(const struct options *options)
{
    if (!options->script_path)
        return "<input>";
    return strcmp(options->script_path, "-") == 0 ? "<stdin>" : options->script_path;
}

static void check_is_text(const char *name, struct bundle_bytes text)
{
    if (text.size > MAX_SCRIPT_BYTES)
        cli_fail("'%s' is larger than %d MiB, the limit for a script", name, MAX_SCRIPT_BYTES >> 20);
    if (text.size >= 2 && (memcmp(text.bytes, "\xff\xfe", 2) == 0 || memcmp(text.bytes, "\xfe\xff", 2) == 0))
        cli_fail("'%s' is saved as UTF-16; save it as UTF-8", name);
    if (memchr(text.bytes, '\0', text.size))
        cli_fail("'%s' is not a script: it has NUL bytes%s", name,
                 strncmp(text.bytes, "\177ELF", 4) == 0 ? "; to probe a program, give it to -c" : "");
}

static const char *read_kernel_config(void *kernel, const char *name)
{
    return kernel_config(kernel, name);
}

static void parse(struct compilation *compilation, struct bundle_bytes text)
{
    const struct options *options = compilation->options;
    struct arena *arena = options->arena;
    kernel_init(&compilation->kernel, arena, options->kernel_release, options->kernel_root);
    kernel_set_host(&compilation->kernel, options->run.host);
    compilation->diagnostics.arena = arena;
    /* Conditionals are settled before a runtime can be chosen, and scripts expect SystemTap's names. */
    compilation->environment = (struct environment){
        .arguments = options->arguments,
        .runtime = runtime_systemtap_name(options->runtime_is_given ? options->runtime : RUNTIME_KMOD),
        .kernel_release = compilation->kernel.release,
        .guru = options->guru,
        .kernel_config = read_kernel_config,
        .kernel = &compilation->kernel,
    };
    library_init(&compilation->library, &compilation->diagnostics, &compilation->environment);
    probes_init(&compilation->points.probes, &compilation->kernel);
    if (compilation->trace)
        replay_take_over(&compilation->points, compilation->trace, &compilation->library);
    tapsets_add(&compilation->library, options);
    if (compilation->trace)
        replay_hide_aliases(&compilation->points, &compilation->library);
    compilation->points.probes.command = options->command.program;
    compilation->points.probes.process = options->run.processes.count ? *options->run.processes.items : 0;
    compilation->points.probes.is_listing = options->listing;

    check_is_text(script_name(options), text);
    const struct source *source =
        source_new(arena, script_name(options), text.bytes, text.size, SOURCE_SCRIPT);
    compilation->program = (struct program){
        .arena = arena,
        .diagnostics = &compilation->diagnostics,
        .library = &compilation->library,
        .provider = &compilation->points.probes.provider,
        .is_listing = options->listing,
        .skips_badvars = options->skips_badvars,
        .script = parse_source(&compilation->library.reader, source),
    };
}

static const char *bundle_path(const struct options *options)
{
    const char *name = options->bundle_name;
    if (!name && options->script_path && strcmp(options->script_path, "-") != 0) {
        name = file_base_name(options->script_path);
        const char *dot = strrchr(name, '.');
        name = arena_text(options->arena, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
    }
    const char *suffix = name ? strrchr(name, '.') : NULL;
    return suffix && strcmp(suffix, ".tpb") == 0
               ? name
               : arena_printf(options->arena, "%s.tpb", name ? name : "script");
}

static void write_bundle(struct compilation *compilation, const struct bundle *bundle)
{
    const char *path = bundle_path(compilation->options);
    struct buffer file = {0};
    bundle_encode(bundle, &file);
    if (!file_replace(path, file.bytes, file.length))
        cli_fail("cannot write '%s': %s", path, strerror(errno));
    buffer_free(&file);
    buffer_printf(&compilation->text, "%s\n", path);
}

static void run_stages(struct compilation *compilation, struct bundle *bundle)
{
    const struct options *options = compilation->options;
    struct program *program = &compilation->program;
    if (options->last_stage == STAGE_PARSE) {
        unparse_unit(&compilation->text, program->script);
        return;
    }
    if (!program_elaborate(program))
        return;
    if (options->listing) {
        listing_write(program, options->listing == LIST_VARIABLES, &compilation->text);
        return;
    }
    if (options->last_stage == STAGE_ELABORATE) {
        program_describe(program, &compilation->text);
        return;
    }
    if (compilation->trace)
        replay_adapt(&compilation->points, program);
    struct codegen_options codegen = {
        .runtime = compilation->trace ? RUNTIME_USER : choose_runtime(options, program, &compilation->kernel),
        .limits = options->limits,
        .kernel = &compilation->kernel,
        .signing = options->signing,
        .merges = options->remote.merges,
        .ir = options->last_stage == STAGE_IR ? &compilation->text : NULL,
    };
    if (!compilation->diagnostics.error_count && codegen_build(program, &codegen, bundle) &&
        options->last_stage == STAGE_BUNDLE)
        write_bundle(compilation, bundle);
}

bool compile_script(const struct options *options, const struct event_source *trace, struct bundle_bytes text,
                    struct bundle *bundle)
{
    struct compilation compilation = {.options = options, .trace = trace};
    progress_begin("compiling");
    parse(&compilation, text);
    if (!compilation.diagnostics.error_count)
        run_stages(&compilation, bundle);
    progress_end();
    show_diagnostics(&compilation);
    bool runs = options->last_stage == STAGE_RUN && !options->listing;
    if (!runs)
        cli_write_output(options, &compilation.text);
    buffer_free(&compilation.text);
    return runs;
}

void compile_check_syntax(const struct options *options, struct bundle_bytes text)
{
    /* With these, a conditional may choose other text for another kernel. */
    if (strstr(text.bytes, "kernel_v") || strstr(text.bytes, "CONFIG_"))
        return;
    struct compilation compilation = {.options = options};
    parse(&compilation, text);
    if (compilation.diagnostics.error_count)
        show_diagnostics(&compilation);
}

static void add_listed(struct arena *arena, const struct routine *handler, point_listing *found)
{
    enum probe_kind kind = site_of(handler)->attachment.kind;
    struct listed_point point = {.name = handler->name,
                                 .needs_kernel = !probe_kind_is_in_process(kind),
                                 .is_provisional = handler->binding->is_provisional};
    if (!probe_kind_is_event(kind))
        return;
    vector_each(other, found)
        if (strcmp(other->name, point.name) == 0)
            return;
    point.variables = listing_variables(arena, handler);
    vector_push(arena, found, point);
}

bool compile_listing(const struct options *options, const char *point, point_listing *found,
                     struct problem *problem)
{
    struct options own = *options;
    struct compilation compilation = {.options = &own};
    const char *text = arena_printf(options->arena, "probe %s {}", point);
    own.listing = LIST_VARIABLES;
    progress_begin("looking for events");
    parse(&compilation, (struct bundle_bytes){text, strlen(text)});
    if (!compilation.diagnostics.error_count)
        program_elaborate(&compilation.program);
    progress_end();
    vector_each(item, &compilation.diagnostics.list) {
        const struct diagnostic *error = *item;
        if (error->is_error)
            return problem_set(problem, "cannot record '%s': %s%s%s", point, error->text,
                               error->hint ? "; " : "", error->hint ? error->hint : "");
    }
    vector_each(handler, &compilation.program.handlers)
        if ((*handler)->unit == compilation.program.script)
            add_listed(options->arena, *handler, found);
    return found->count || problem_set(problem, "cannot record '%s': it names no event", point);
}
