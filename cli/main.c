/* tscript: compiles a script and runs it. */
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/compile.h"

static struct bundle_bytes read_script(const struct options *options)
{
    if (options->script_path)
        return cli_read_input(options->arena, options->script_path);
    const char *text = options->listing ? arena_printf(options->arena, "probe %s {}", options->listed_point)
                                        : options->script_text;
    return (struct bundle_bytes){text, strlen(text)};
}

int main(int argc, char **argv)
{
    static struct arena arena;
    struct options options = {.arena = &arena, .compiles = true};
    cli_start();
    options_parse(&options, argc, argv);

    struct bundle bundle;
    struct bundle_bytes input = read_script(&options);
    if (!bundle_has_magic(input.bytes, input.size))
        return compile_script(&options, input, &bundle) ? cli_run(&options, &bundle) : EXIT_SUCCESS;
    if (options.last_stage != STAGE_RUN || options.arguments.count)
        cli_fail("'%s' is already compiled, so it takes neither -p nor arguments; set its globals with -G",
                 options.script_path);
    cli_load_bundle(&arena, options.script_path, input, &bundle);
    return cli_run(&options, &bundle);
}
