#include "cli/common.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/file.h"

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

static int open_output(struct options *options, int flags)
{
    if (!options->output_path)
        return STDOUT_FILENO;
    int descriptor = open(options->output_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        cli_fail("cannot write to '%s': %s", options->output_path, strerror(errno));
    options->run.output_path = file_real_path(options->arena, options->output_path);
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
    return cli_status(runtime_run(bundle, &options->run, &problem), &problem);
}
