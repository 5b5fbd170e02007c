#include "cli/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "runtime/follow/obstacle.h"
#include "support/system/clock.h"
#include "support/utf8.h"

struct options *options_new(struct arena *arena)
{
    struct options *options = arena_new(arena, struct options);
    options->arena = arena;
    options->compile = (struct compile_options){.arena = arena, .run = &options->run};
    return options;
}

/* The list may come from a file, as in --remote "$(cat hosts)". */
void option_add_hosts(struct options *options, const char *value)
{
    struct buffer list = {0};
    text_list *hosts = &options->remote.hosts;
    size_t known = hosts->count;
    utf8_from_file(value, strlen(value), &list);
    char *rest = buffer_finish(&list, options->arena);
    for (char *line; (line = strsep(&rest, "\r\n"));)
        if (line[strspn(line, " \t")] != '#')
            text_list_add_split(options->arena, hosts, line);
    /* It is then refused as a host's name, or as one that is named twice. */
    if (hosts->count == known)
        vector_push(options->arena, hosts, value);
}

void option_add_processes(struct options *options, const char *value)
{
    text_list words = {0};
    /* As pgrep, pidof and ps print them */
    char *rest = arena_printf(options->arena, "%s", value);
    for (const char *word; (word = strsep(&rest, ", \t\r\n"));)
        if (*word)
            vector_push(options->arena, &words, word);
    vector_each(word, &words) {
        pid_t pid = (pid_t)parse_number("-x", *word, 1, INT32_MAX);
        bool is_new = true;
        vector_each(known, &options->run.processes)
            is_new &= *known != pid;
        if (is_new)
            vector_push(options->arena, &options->run.processes, pid);
    }
}

void option_add_cgroup(struct options *options, const char *value)
{
    struct problem problem;
    cli_require(selection_add_cgroup(options->arena, &options->run.selection, value, &problem), &problem);
}

void option_add_container(struct options *options, const char *value)
{
    struct problem problem;
    cli_require(selection_add_container(options->arena, &options->run.selection, value, &problem), &problem);
}

void option_set_duration(struct options *options, const char *value)
{
    char *end;
    double seconds = strtod(value, &end);
    if (*end || !(seconds >= 1e-6 && seconds <= 1e9))
        cli_fail("-T takes a positive number of seconds, not '%s'", value);
    options->run.duration = (int64_t)(seconds * (double)SECOND);
}

void option_set_memory(struct options *options, const char *value)
{
    static const char UNITS[] = "KMG";
    char *end;
    uint64_t size = strtoull(value, &end, 10);
    const char *unit = *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    if (unit && size <= MAX_MEMORY) {
        size <<= 10 * (unit - UNITS + 1);
        end += 1 + strspn(end + 1, "iBb");
    }
    if (*end || size < MIN_MEMORY || size > MAX_MEMORY)
        cli_fail("--memory takes a size from 1M to 2G, not '%s'", value);
    options->compile.limits.memory = size;
}

void option_set_compatible(struct options *options, const char *value)
{
    if (!isdigit((unsigned char)*value))
        cli_fail("--compatible takes a version of SystemTap, such as 4.0, not '%s'", value);
    options->compile.systemtap_version = value;
}

void option_set_runtime(struct options *options, const char *value)
{
    for (enum runtime_kind runtime = 0; runtime < RUNTIME_KINDS; runtime++) {
        if (strcmp(value, runtime_name(runtime)) == 0 ||
            strcmp(value, runtime_systemtap_name(runtime)) == 0) {
            options->compile.runtime = runtime;
            options->compile.runtime_is_given = true;
            return;
        }
    }
    cli_fail("--runtime takes user, bpf or kmod, not '%s'", value);
}

void option_set_on_full(struct options *options, const char *value)
{
    if (strcmp(value, "wait") != 0 && strcmp(value, "drop") != 0)
        cli_fail("--on-full takes wait or drop, not '%s'", value);
    options->run.on_full = strcmp(value, "wait") == 0 ? ON_FULL_WAIT : ON_FULL_DROP;
}

static bool find_here(struct options *options, struct problem *problem)
{
    return (!options->command_text ||
            command_parse(options->arena, options->command_text, &options->command, problem)) &&
           (!options->command_user ||
            command_set_user(options->arena, options->command_user, &options->command, problem)) &&
           trace_find_processes(options->arena, &options->run, problem);
}

/* The compiler looks the program up, and the command is not run. */
static bool name_program(struct options *options, struct problem *problem)
{
    struct command *command = &options->command;
    if (!command_parse(options->arena, options->command_text, command, problem) &&
        !(command->arguments && command->arguments[0]))
        return false;
    command->program = command->arguments[0];
    return true;
}

void options_find_target(struct options *options)
{
    if (options->command_text && options->run.processes.count)
        cli_fail("-c and -x cannot be combined");
    if (run_selects(&options->run) &&
        (options->command_text || options->run.processes.count || options->trace.path))
        cli_fail("--name, --cgroup and --container find running processes, so they go with none of -c, -x "
                 "and a trace");
    if (options->command_user && !options->command_text)
        cli_fail("--user says who runs the command of -c, and there is none");
    if ((options->remote.uses_sudo || options->compile.merges) && !remote_is_asked(&options->remote))
        cli_fail("%s needs --remote or --remote-shell",
                 options->compile.merges ? "--merge" : "--remote-sudo");
    struct problem problem;
    bool is_here = !remote_is_asked(&options->remote) && !options->trace.path;
    bool has_sysroot = is_here && compile_has_sysroot(&options->compile);
    if (has_sysroot && run_attaches(&options->run))
        cli_fail("with -a and --sysroot the programs are those of the folder, so name one with -c, and not "
                 "with -x");
    if (has_sysroot ? options->command_text && !name_program(options, &problem)
                    : is_here && !find_here(options, &problem))
        cli_fail("%s", problem.text);
    options->run.command = options->command_text ? &options->command : NULL;
}
