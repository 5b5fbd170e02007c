#include "cli/script_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/common.h"
#include "cli/systemtap_options.h"
#include "support/system/file.h"
#include "support/version.h"

static void add_setting(struct options *options, const char *value)
{
    if (!strchr(value, '=') || *value == '=')
        cli_fail("-G takes NAME=VALUE, not '%s'", value);
    vector_push(options->arena, &options->run.settings, value);
}

static void set_remote_shell(struct options *options, const char *value)
{
    if (options->remote.shell)
        cli_fail("--remote-shell can be given only once; a %%h in it stands for each --remote");
    options->remote.shell = value;
}

/* Names that mean something only to SystemTap's own runtime are only for embedded C. */
static void set_limit(struct options *options, const char *value)
{
    struct limits *limits = &options->compile.limits;
    const struct {
        const char *name;
        uint64_t *place;
        int64_t least, most;
    } known[] = {
        {"MAXACTION", &limits->actions, 1, INT64_MAX},
        {"MAXNESTING", &limits->nesting, 1, MAX_NESTING},
        {"MAXSTRINGLEN", &limits->string_size, 2, MAX_STRING_SIZE},
        {"MAXMAPENTRIES", &limits->map_entries, 1, UINT32_MAX},
        {"MAXBACKTRACE", &limits->backtrace, 1, MAX_BACKTRACE},
        {"MAXERRORS", &limits->errors, 0, INT64_MAX},
        {"MAXSKIPPED", &limits->skipped, 0, INT64_MAX},
    };
    size_t length = strcspn(value, "=");
    if (strncmp(value, "MAXSTRINGLEN=", length + 1) != 0)
        vector_push(options->arena, &options->compile.definitions, value);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strlen(known[i].name) == length && strncmp(known[i].name, value, length) == 0)
            *known[i].place = (uint64_t)parse_c_number(
                known[i].name, value + length + (value[length] != '\0'), known[i].least, known[i].most);
}

static const char *machine_names(struct arena *arena, const char *separator)
{
    text_list names = {0};
    for (const struct arch *const *arch = ARCHES; *arch; arch++)
        vector_push(arena, &names, (*arch)->name);
    return text_list_join(arena, &names, separator);
}

static void set_machine(struct options *options, const char *value)
{
    options->compile.machine = arch_by_name(value);
    if (!options->compile.machine)
        cli_fail("-a takes %s, not '%s'", machine_names(options->arena, " or "), value);
}

static void set_format(struct options *options, const char *value)
{
    if (strcmp(value, "text") != 0 && strcmp(value, "json") != 0)
        cli_fail("--format takes text or json, not '%s'", value);
    options->run.writes_json = strcmp(value, "json") == 0;
}

static void set_stage(struct options *options, const char *value)
{
    enum {
        LAST_STAGE = GOAL_BUNDLE + 1 /* running */
    };
    if (strtoull(value, NULL, 10) > LAST_STAGE)
        cli_fail("-p takes a number from 1 to %d, not '%s'; to probe a running process, use -x", LAST_STAGE,
                 value);
    int64_t stage = parse_number("-p", value, 1, LAST_STAGE);
    options->compile.goal = stage == LAST_STAGE ? GOAL_RUN : (enum compile_goal)stage;
}

static void list_points(struct options *options, const char *value)
{
    options->lists_variables = false;
    options->listed_point = value;
}

static void list_variables(struct options *options, const char *value)
{
    options->lists_variables = true;
    options->listed_point = value;
}

static void list_functions(struct options *options, const char *value)
{
    (void)value;
    options->compile.listed_part = PART_FUNCTIONS;
}

static void list_aliases(struct options *options, const char *value)
{
    (void)value;
    options->compile.listed_part = PART_ALIASES;
}

static void list_families(struct options *options, const char *value)
{
    (void)value;
    options->compile.listed_part = PART_FAMILIES;
}

static void suppress_errors(struct options *options, const char *value)
{
    (void)value;
    options->compile.limits.errors = INT64_MAX;
    options->run.hides_errors = true;
}

static void suppress_time_limits(struct options *options, const char *value)
{
    (void)value;
    options->compile.limits.actions = INT64_MAX;
}

static void show_version(struct options *options, const char *value)
{
    (void)options, (void)value;
    printf("tscript %s (SystemTap language version %s)\n", TSCRIPT_VERSION, SYSTEMTAP_LEVEL);
    exit(EXIT_SUCCESS);
}

const struct option_row *script_option_rows(struct options *options, unsigned roles)
{
    struct compile_options *compile = &options->compile;
    const struct option_row rows[] = {
        {'e', NULL, "TEXT", "run this script", ROLE_DIRECTING, .text = &options->script_text},
        {'E', NULL, "TEXT", "add this to the script", ROLE_DIRECTING, .each = &options->extra_scripts},
        {'c', NULL, "COMMAND", "start the command, probe it, and stop when it ends", ROLE_RUNNING,
         .text = &options->command_text},
        {'x', NULL, "PID", "probe this running process and its children; may be repeated", ROLE_RUNNING,
         .apply = option_add_processes, .names_target = true},
        SELECTION_ROWS(options, "probe"),
        {0, "user", "NAME", "run the command as this user", ROLE_RUNNING, .last = &options->command_user},
        {0, "remote", "[USER@]HOST", "probe that machine, through ssh; may be repeated", ROLE_DIRECTING,
         .apply = option_add_hosts},
        {0, "remote-shell", "COMMAND", "reach it with this command instead", ROLE_DIRECTING,
         .apply = set_remote_shell},
        {0, "remote-sudo", NULL, "become root there, with sudo", ROLE_DIRECTING,
         .is_given = &options->remote.uses_sudo},
        {0, "merge", NULL, "add up the hosts' globals, and run the end probes once", ROLE_COMPILING,
         .is_given = &compile->merges},
        {0, "replay", "TRACE", "take the events from a recorded trace, or from net://RELAY", ROLE_DIRECTING,
         .last = &options->trace.path},
        {0, "metadata", "TSDL", "the events of an RTT capture's kernel", ROLE_DIRECTING,
         .last = &options->trace.metadata},
        {0, "syscalls", "FILE", "that kernel's syscalls.h", ROLE_DIRECTING, .last = &options->trace.syscalls},
        {'o', NULL, "FILE", "write the script's output to a file", ROLE_RUNNING,
         .last = &options->output_path},
        {0, "listen", "[HOST:]PORT", "serve the script's globals to Prometheus, at /metrics", ROLE_RUNNING,
         .text = &options->run.listen},
        {'T', NULL, "SECONDS", "stop after this long", ROLE_RUNNING, .apply = option_set_duration},
        {'G', NULL, "NAME=VALUE", "set a global", ROLE_RUNNING, .apply = add_setting},
        {'I', NULL, "FOLDER", "look for tapsets here too", ROLE_COMPILING, .each = &compile->include_folders},
        {'D', NULL, "NAME=VALUE", "set a limit, such as MAXSTRINGLEN or MAXACTION", ROLE_COMPILING,
         .apply = set_limit},
        {'l', NULL, "POINT", "list the probe points that match", ROLE_DIRECTING, .apply = list_points},
        {'L', NULL, "POINT", "the same, with their variables", ROLE_DIRECTING, .apply = list_variables},
        {0, "dump-functions", NULL, "list the library's functions", ROLE_DIRECTING, .apply = list_functions},
        {0, "dump-probe-aliases", NULL, "list its aliases", ROLE_DIRECTING, .apply = list_aliases},
        {0, "dump-probe-types", NULL, "list the forms of probe points", ROLE_DIRECTING,
         .apply = list_families},
        {'p', NULL, "1|2|3|4|5", "stop after parsing, elaboration, LLVM IR, writing NAME.tpb, or running",
         ROLE_DIRECTING, .apply = set_stage},
        {'m', NULL, "NAME", "name the bundle", ROLE_DIRECTING, .last = &options->bundle_name},
        {'a', NULL, machine_names(options->arena, "|"), "compile for that machine", ROLE_COMPILING,
         .apply = set_machine},
        {'r', NULL, "RELEASE", "compile for that kernel, as a module unless --runtime says otherwise",
         ROLE_COMPILING, .last = &compile->kernel_release},
        {'g', "guru", NULL, "allow the script to affect the system", ROLE_NEEDS_TRUST,
         .is_given = &compile->guru},
        {'v', "verbose", NULL, "say what is being done", ROLE_RUNNING, .is_given = &options->run.verbose},
        {'w', NULL, NULL, "hide the script's warnings", ROLE_RUNNING, .is_given = &options->run.quiet},
        {'W', NULL, NULL, "take the compiler's warnings for errors", ROLE_DIRECTING,
         .is_given = &compile->fails_on_warnings},
        {0, "compatible", "VERSION", "the value of systemtap_v", ROLE_COMPILING,
         .apply = option_set_compatible},
        {0, "no-global-var-display", NULL, "do not print unread globals at the end", ROLE_COMPILING,
         .is_given = &compile->hides_unread_globals},
        {0, "runtime", "user|bpf|kmod", "where event handlers run", ROLE_COMPILING,
         .apply = option_set_runtime},
        {0, "sysroot", "FOLDER", "where that kernel is unpacked, and with -a the programs", ROLE_NEEDS_TRUST,
         .last = &compile->kernel_root},
        {0, "sign-key", "FILE", "sign the module with this private key", ROLE_NEEDS_TRUST,
         .last = &compile->signing.key},
        {0, "sign-cert", "FILE", "the certificate of that key", ROLE_NEEDS_TRUST,
         .last = &compile->signing.certificate},
        {0, "memory", "SIZE", "the budget for the script's data, such as 1G", ROLE_COMPILING,
         .apply = option_set_memory},
        {0, "format", "text|json", "write the output as it is, or as JSON Lines", ROLE_RUNNING,
         .apply = set_format},
        {0, "on-full", "wait|drop", "what a handler does when output cannot keep up", ROLE_RUNNING,
         .apply = option_set_on_full},
        {0, "skip-badvars", NULL, "read a missing $variable as 0", ROLE_COMPILING,
         .is_given = &compile->skips_badvars},
        {0, "suppress-handler-errors", NULL, "count errors in handlers, and go on", ROLE_COMPILING,
         .apply = suppress_errors},
        {0, "suppress-time-limits", NULL, "lift MAXACTION", ROLE_COMPILING, .apply = suppress_time_limits},
        {'V', "version", NULL, "show the version", ROLE_RUNNING, .apply = show_version},
    };
    option_row_list all = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        vector_push(options->arena, &all, rows[i]);
    systemtap_options_add(options, &all);
    struct option_row *chosen = arena_array(options->arena, struct option_row, all.count + 1);
    size_t count = 0;
    vector_each(row, &all)
        if (roles >> row->role & 1)
            chosen[count++] = *row;
    return chosen;
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat status;
    return file_is_same(first, second) && stat(first, &status) == 0 && S_ISREG(status.st_mode);
}

void script_options_parse(struct options *options, unsigned roles, const char *synopsis, int argc,
                          char **argv)
{
    struct compile_options *compile = &options->compile;
    struct usage usage = {synopsis, .rows = script_option_rows(options, roles), .options = options};
    options->given = parse_program(options->arena, argc, argv, usage);
    text_list words = options->given.words;
    if (compile->listed_part)
        options->listed_point = "never";
    if (options->script_text && options->listed_point)
        cli_fail("-l and -L take the place of a script");
    if (options->listed_point && compile->goal != GOAL_PARSED)
        compile->goal = options->lists_variables ? GOAL_VARIABLES : GOAL_POINTS;
    if (!options->script_text && !options->listed_point) {
        if (!words.count)
            cli_fail("no %s was given; --help shows the usage", roles == ALL_ROLES ? "script" : "bundle");
        options->script_path =
            options->is_example ? systemtap_find_example(options->arena, words.items[0]) : words.items[0];
        words = (text_list){words.items + 1, words.count - 1, 0};
    }
    compile->arguments = words;
    if (!compile->signing.key != !compile->signing.certificate)
        cli_fail("--sign-key and --sign-cert go together");
    if (is_same_file(options->script_path, options->output_path))
        cli_fail("-o would overwrite the script '%s'", options->script_path);
    options_find_target(options);
}
