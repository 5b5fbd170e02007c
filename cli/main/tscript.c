/* tscript: compiles a script and runs it, or runs a subcommand. */
#include <stdlib.h>
#include <string.h>

#include "cli/lttng_words.h"
#include "cli/script.h"
#include "cli/script_options.h"
#include "cli/subcommands/subcommands.h"
#include "support/system/start.h"

static const char SYNOPSIS[] =
    "usage: tscript [OPTION...] SCRIPT|-|-e TEXT [ARGUMENT...]\n"
    "       tscript doctor\n"
    "       tscript "
    "create|enable-event|disable-event|add-context|track|untrack|start|stop|destroy|list|status|set-session\n"
    "       tscript "
    "snapshot|enable-channel|disable-channel|rotate|enable-rotation|disable-rotation|save|load\n"
    "       tscript record|view|convert|rtt|top|profile|stacks      (each of these has its own --help)";

static const struct {
    const char *name;
    subcommand *run;
} SUBCOMMANDS[] = {
    {"doctor", doctor_main},
    {"create", create_main},
    {"set-session", set_session_main},
    {"enable-event", enable_event_main},
    {"disable-event", disable_event_main},
    {"add-context", add_context_main},
    {"track", track_main},
    {"untrack", untrack_main},
    {"start", start_main},
    {"stop", stop_main},
    {"destroy", destroy_main},
    {"list", list_main},
    {"status", status_main},
    {"snapshot", snapshot_main},
    {"enable-channel", enable_channel_main},
    {"disable-channel", disable_channel_main},
    {"rotate", rotate_main},
    {"enable-rotation", enable_rotation_main},
    {"disable-rotation", disable_rotation_main},
    {"save", save_main},
    {"load", load_main},
    {"record", record_main},
    {"view", view_main},
    {"convert", convert_main},
    {"rtt", rtt_main},
    {"top", top_main},
    {"profile", profile_main},
    {"stacks", stacks_main},
};

int main(int argc, char **argv)
{
    static struct arena arena;
    if (!start_program())
        return EXIT_FAILURE;
    text_list subcommands = {0};
    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
        vector_push(&arena, &subcommands, SUBCOMMANDS[i].name);
    lttng_words_translate(&arena, &subcommands, &argc, &argv);
    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
        if (argc > 1 && strcmp(argv[1], SUBCOMMANDS[i].name) == 0 && !lttng_word_is_script(argv[1]))
            return SUBCOMMANDS[i].run(&arena, argc - 1, argv + 1);
    struct options *options = options_new(&arena);
    script_options_parse(options, ALL_ROLES, SYNOPSIS, argc, argv);
    return script_main(options, &subcommands);
}
