#include "cli/common.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/service.h"
#include "support/report.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"
#include "support/system/rotation.h"

enum {
    MAX_INPUT_BYTES = 256 << 20
};

void cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(NULL, format, arguments);
    va_end(arguments);
    report_error("%s", text);
    free(text);
    exit(EXIT_FAILURE);
}

struct bundle_bytes cli_read_input(struct arena *arena, const char *path)
{
    struct buffer content = {0};
    bool ok = strcmp(path, "-") == 0 ? file_read_descriptor(STDIN_FILENO, MAX_INPUT_BYTES, &content)
                                     : file_read(path, MAX_INPUT_BYTES, &content);
    if (!ok)
        cli_fail("cannot read '%s': %s", path, strerror(errno));
    size_t size = content.length;
    return (struct bundle_bytes){buffer_finish(&content, arena), size};
}

static int open_file(struct options *options, int flags)
{
    if (!options->output_path)
        return STDOUT_FILENO;
    int descriptor = open(options->output_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        cli_fail("cannot write to '%s': %s", options->output_path, strerror(errno));
    options->run.output_path = file_real_path(options->arena, options->output_path);
    return descriptor;
}

/* The file of -o itself need not exist. */
static int open_series(struct options *options)
{
    struct arena *arena = options->arena;
    const char *given = options->output_path;
    const char *stem = file_base_name(given);
    struct stat status;
    if (!*stem || (stat(given, &status) == 0 && !S_ISREG(status.st_mode)))
        cli_fail("-S adds numbers to the name of a file, and '%s' is something else", given);
    const char *name = file_real_path(arena, given);
    const char *folder = file_real_path(arena, arena_printf(arena, "%.*s.", (int)(stem - given), given));
    if (!name && folder)
        name = arena_printf(arena, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, stem);
    int descriptor = name ? rotation_open_series(name, options->run.file_count) : -1;
    if (descriptor < 0)
        cli_fail("cannot write to '%s.N': %s", given, strerror(errno));
    options->run.output_path = name;
    return descriptor;
}

static bool has_probes_here(const struct options *options)
{
    return !remote_is_asked(&options->remote) && !options->trace.path;
}

static void check_unattended(const struct options *options)
{
    if (options->run.file_bytes && !options->output_path)
        cli_fail("-S limits the files of -o, so it needs -o FILE");
    if (!options->runs_in_background)
        return;
    if (!options->output_path)
        cli_fail(
            "-F needs -o FILE, which may be /dev/null; to keep only the latest output, add -S SIZE,COUNT");
    if (options->command_text)
        cli_fail("-F leaves the terminal, so it takes no -c; start the command first, and attach to it");
    if (!has_probes_here(options))
        cli_fail("-F is for probes on this machine, so it takes neither --remote nor --replay");
}

static int open_output(struct options *options, int flags)
{
    if (options->compile.goal != GOAL_RUN)
        return open_file(options, flags);
    check_unattended(options);
    interrupt_watch_requests();
    int descriptor = options->run.file_bytes ? open_series(options) : open_file(options, flags);
    if (!has_probes_here(options))
        service_start_without_probes(options);
    return descriptor;
}

int cli_open_output(struct options *options)
{
    return open_output(options, O_TRUNC);
}

int cli_open_output_as_is(struct options *options)
{
    return open_output(options, 0);
}

void cli_write_output(struct options *options, struct bundle_bytes text)
{
    if (!file_write_descriptor(cli_open_output(options), text.bytes, text.size))
        cli_fail("cannot write the output: %s", strerror(errno));
}

void cli_decode_bundle(const struct options *options, struct bundle_bytes file, struct bundle *bundle)
{
    struct problem problem;
    const char *path = options->script_path;
    if (!bundle_decode(options->arena, file.bytes, file.size, bundle, &problem)) {
        bool is_outdated;
        if (bundle_read_recipe(options->arena, file.bytes, file.size, &bundle->recipe, &is_outdated) &&
            is_outdated)
            cli_fail("'%s' is from another build of tscript; 'tscript -p4 %s' compiles it afresh", path,
                     path);
        cli_fail("%s: %s", path, problem.text);
    }
    if (options->compile.goal != GOAL_RUN || options->compile.arguments.count)
        cli_fail("'%s' is already compiled, so it takes neither -p nor arguments; set its globals with -G",
                 path);
}

int cli_status(bool ok, const struct problem *problem)
{
    if (!ok && problem->text[0])
        report_error("%s", problem->text);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

void cli_require(bool ok, const struct problem *problem)
{
    if (!ok)
        exit(cli_status(ok, problem));
}

int cli_run(struct options *options, const struct bundle *bundle)
{
    struct problem problem;
    options->run.output = cli_open_output(options);
    if (has_probes_here(options))
        service_start(options);
    return cli_status(runtime_run(bundle, &options->run, &problem), &problem);
}
