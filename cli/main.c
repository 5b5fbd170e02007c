/* tscript: compiles a script and runs it. */
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/compile.h"
#include "cli/doctor.h"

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
    if (argc > 1 && strcmp(argv[1], "doctor") == 0) {
        if (argc > 2)
            cli_fail("doctor takes no arguments; run a script of that name as ./doctor");
        return doctor_main(&arena);
    }
    options_parse(&options, argc, argv);

    struct bundle bundle;
    struct bundle_bytes input = read_script(&options);
    if (bundle_has_magic(input.bytes, input.size))
        return cli_run_bundle(&options, input);
    return compile_script(&options, input, &bundle) ? cli_run(&options, &bundle) : EXIT_SUCCESS;
}
