#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/common.h"
#include "runtime/follow/obstacle.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/version.h"

static uint64_t parse_number(const char *what, const char *text, uint64_t least, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 0);
    if (errno || !isdigit((unsigned char)*text) || *end || value < least || value > most)
        cli_fail("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, least, most, text);
    return value;
}

static void set_text(struct options *options, const char *value)
{
    if (options->script_text)
        cli_fail("only one script can be given with -e");
    options->script_text = value;
}

static void set_command(struct options *options, const char *value)
{
    if (options->command_text)
        cli_fail("only one command can be given with -c");
    options->command_text = value;
}

static void add_process(struct options *options, const char *value)
{
    vector_push(options->arena, &options->run.processes, (pid_t)parse_number("-x", value, 1, INT32_MAX));
}

static void set_duration(struct options *options, const char *value)
{
    char *end;
    double seconds = strtod(value, &end);
    if (*end || !(seconds >= 1e-6 && seconds <= 1e9))
        cli_fail("-T takes a positive number of seconds, not '%s'", value);
    options->run.duration = (int64_t)(seconds * (double)SECOND);
}

static void add_setting(struct options *options, const char *value)
{
    if (!strchr(value, '=') || *value == '=')
        cli_fail("-G takes NAME=VALUE, not '%s'", value);
    vector_push(options->arena, &options->run.settings, value);
}

static void add_hosts(struct options *options, const char *value)
{
    for (char *rest = arena_printf(options->arena, "%s", value), *host; (host = strsep(&rest, ","));)
        vector_push(options->arena, &options->remote.hosts, host);
}

static void set_remote_shell(struct options *options, const char *value)
{
    if (options->remote.shell)
        cli_fail("--remote-shell can be given only once; a %%h in it stands for each --remote");
    options->remote.shell = value;
}

static void add_folder(struct options *options, const char *value)
{
    vector_push(options->arena, &options->include_folders, value);
}

/* Names that mean something only to SystemTap's own runtime are accepted and ignored. */
static void set_limit(struct options *options, const char *value)
{
    struct limits *limits = &options->limits;
    const struct {
        const char *name;
        uint64_t *place, least, most;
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
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strlen(known[i].name) == length && strncmp(known[i].name, value, length) == 0)
            *known[i].place = parse_number(known[i].name, value + length + (value[length] != '\0'),
                                           known[i].least, known[i].most);
}

static void set_memory(struct options *options, const char *value)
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
    options->limits.memory = size;
}

const char *runtime_systemtap_name(enum runtime_kind runtime)
{
    static const char *const NAMES[RUNTIME_KINDS] = {"dyninst", "bpf", "kernel"};
    return NAMES[runtime];
}

static void set_runtime(struct options *options, const char *value)
{
    options->runtime_is_given = true;
    for (options->runtime = 0; options->runtime < RUNTIME_KINDS; options->runtime++)
        if (strcmp(value, runtime_name(options->runtime)) == 0 ||
            strcmp(value, runtime_systemtap_name(options->runtime)) == 0)
            return;
    cli_fail("--runtime takes user, bpf or kmod, not '%s'", value);
}

static void set_on_full(struct options *options, const char *value)
{
    if (strcmp(value, "wait") != 0 && strcmp(value, "drop") != 0)
        cli_fail("--on-full takes wait or drop, not '%s'", value);
    options->run.on_full = strcmp(value, "wait") == 0 ? ON_FULL_WAIT : ON_FULL_DROP;
}

static void set_format(struct options *options, const char *value)
{
    if (strcmp(value, "text") != 0 && strcmp(value, "json") != 0)
        cli_fail("--format takes text or json, not '%s'", value);
    options->run.writes_json = strcmp(value, "json") == 0;
}

static void set_stage(struct options *options, const char *value)
{
    if (strtoull(value, NULL, 10) > STAGE_RUN)
        cli_fail("-p takes a number from %d to %d, not '%s'; to probe a running process, use -x", STAGE_PARSE,
                 STAGE_RUN, value);
    options->last_stage = (enum stage)parse_number("-p", value, STAGE_PARSE, STAGE_RUN);
}

static void list_points(struct options *options, const char *value)
{
    options->listing = LIST_POINTS;
    options->listed_point = value;
}

static void list_variables(struct options *options, const char *value)
{
    options->listing = LIST_VARIABLES;
    options->listed_point = value;
}

static void suppress_errors(struct options *options, const char *value)
{
    (void)value;
    options->limits.errors = INT64_MAX;
    options->run.hides_errors = true;
}

static void suppress_time_limits(struct options *options, const char *value)
{
    (void)value;
    options->limits.actions = INT64_MAX;
}

static void show_version(struct options *options, const char *value)
{
    (void)options, (void)value;
    printf("tscript %s (SystemTap language version %s)\n", TSCRIPT_VERSION, SYSTEMTAP_LEVEL);
    exit(EXIT_SUCCESS);
}

static void show_help(struct options *options, const char *value);

enum scope {
    BOTH,
    COMPILER, /* not in tscript-run */
};

#define FIELD(field) NULL, offsetof(struct options, field)

/* An option with neither a function nor a field is one of SystemTap's that tscript has no need of. */
static const struct option_row {
    char letter;
    const char *name, *value;
    enum scope scope;
    const char *help;
    void (*apply)(struct options *options, const char *value);
    size_t field; /* takes the value, or true if there is none */
} OPTIONS[] = {
    {'e', NULL, "TEXT", COMPILER, "run this script", set_text, 0},
    {'c', NULL, "COMMAND", BOTH, "start the command, probe it, and stop when it ends", set_command, 0},
    {'x', NULL, "PID", BOTH, "probe this running process and its children; may be repeated", add_process, 0},
    {0, "user", "NAME", BOTH, "run the command as this user", FIELD(command_user)},
    {0, "remote", "[USER@]HOST", COMPILER, "probe that machine, through ssh; may be repeated", add_hosts, 0},
    {0, "remote-shell", "COMMAND", COMPILER, "reach it with this command instead", set_remote_shell, 0},
    {0, "remote-sudo", NULL, COMPILER, "become root there, with sudo", FIELD(remote.uses_sudo)},
    {0, "merge", NULL, COMPILER, "add up the hosts' globals, and run the end probes once",
     FIELD(remote.merges)},
    {0, "replay", "TRACE", COMPILER, "take the events from a recorded trace", FIELD(replay_path)},
    {0, "metadata", "TSDL", COMPILER, "the events of an RTT capture's kernel", FIELD(metadata_path)},
    {0, "syscalls", "FILE", COMPILER, "that kernel's syscalls.h", FIELD(syscalls_path)},
    {'o', NULL, "FILE", BOTH, "write the script's output to a file", FIELD(output_path)},
    {'T', NULL, "SECONDS", BOTH, "stop after this long", set_duration, 0},
    {'G', NULL, "NAME=VALUE", BOTH, "set a global", add_setting, 0},
    {'I', NULL, "FOLDER", COMPILER, "look for tapsets here too", add_folder, 0},
    {'D', NULL, "NAME=VALUE", COMPILER, "set a limit, such as MAXSTRINGLEN or MAXACTION", set_limit, 0},
    {'l', NULL, "POINT", COMPILER, "list the probe points that match", list_points, 0},
    {'L', NULL, "POINT", COMPILER, "the same, with their variables", list_variables, 0},
    {'p', NULL, "1|2|3|4", COMPILER, "stop after parsing, elaboration, LLVM IR, or writing NAME.tpb",
     set_stage, 0},
    {'m', NULL, "NAME", COMPILER, "name the bundle", FIELD(bundle_name)},
    {'r', NULL, "RELEASE", COMPILER, "compile for that kernel, as a module unless --runtime says otherwise",
     FIELD(kernel_release)},
    {'g', "guru", NULL, COMPILER, "allow the script to affect the system", FIELD(guru)},
    {'v', "verbose", NULL, BOTH, "say what is being done", FIELD(run.verbose)},
    {'w', NULL, NULL, BOTH, "hide the script's warnings", FIELD(run.quiet)},
    {0, "runtime", "user|bpf|kmod", COMPILER, "where event handlers run", set_runtime, 0},
    {0, "sysroot", "FOLDER", COMPILER, "where that kernel's package is unpacked", FIELD(kernel_root)},
    {0, "sign-key", "FILE", COMPILER, "sign the module with this private key", FIELD(signing.key)},
    {0, "sign-cert", "FILE", COMPILER, "the certificate of that key", FIELD(signing.certificate)},
    {0, "memory", "SIZE", COMPILER, "the budget for the script's data, such as 1G", set_memory, 0},
    {0, "format", "text|json", BOTH, "write the output as it is, or as JSON Lines", set_format, 0},
    {0, "on-full", "wait|drop", BOTH, "what a handler does when output cannot keep up", set_on_full, 0},
    {0, "skip-badvars", NULL, COMPILER, "read a missing $variable as 0", FIELD(skips_badvars)},
    {0, "suppress-handler-errors", NULL, COMPILER, "count errors in handlers, and go on", suppress_errors, 0},
    {0, "suppress-time-limits", NULL, COMPILER, "lift MAXACTION", suppress_time_limits, 0},
    {'V', "version", NULL, BOTH, "show the version", show_version, 0},
    {'h', "help", NULL, BOTH, "show this help", show_help, 0},
    {'d', NULL, "FILE", COMPILER, NULL, NULL, 0},
    {0, "ldd", NULL, COMPILER, NULL, NULL, 0},
    {0, "all-modules", NULL, COMPILER, NULL, NULL, 0},
};

enum {
    FIRST_LONG_OPTION = 256
};

static bool is_offered(const struct options *options, const struct option_row *row)
{
    return options->compiles || row->scope == BOTH;
}

static void show_help(struct options *options, const char *value)
{
    (void)value;
    puts(options->compiles
             ? "usage: tscript [OPTION...] SCRIPT|-|-e TEXT [ARGUMENT...]\n       tscript doctor\n"
               "       tscript "
               "create|enable-event|disable-event|add-context|start|stop|destroy|list|status|set-session\n"
               "       tscript record|view|convert|rtt|top|profile      (each of these has its own --help)\n"
             : "usage: tscript-run [OPTION...] BUNDLE\n");
    for (const struct option_row *row = OPTIONS; row < OPTIONS + COUNT_OF(OPTIONS); row++) {
        if (!row->help || !is_offered(options, row))
            continue;
        int width = row->letter ? printf("  -%c", row->letter) : printf("  --%s", row->name);
        if (row->value)
            width += printf("%c%s", row->letter ? ' ' : '=', row->value);
        printf("%*s%s\n", 30 - width, "", row->help);
    }
    exit(EXIT_SUCCESS);
}

static _Noreturn void reject_option(const struct options *options, int outcome, const char *word)
{
    const char *name =
        optopt && optopt < FIRST_LONG_OPTION ? arena_printf(options->arena, "-%c", optopt) : word;
    if (outcome == ':')
        cli_fail("option '%s' needs a value", name);
    if (isdigit(optopt))
        cli_fail("unknown option '%s'; put -- before a script argument that starts with a dash", name);
    cli_fail("unknown option '%s'; --help lists the options", name);
}

static void read_options(struct options *options, int argc, char **argv)
{
    /* The leading dash delivers other words in order, wherever they stand. */
    char letters[2 * COUNT_OF(OPTIONS) + 3] = "-:";
    struct option names[COUNT_OF(OPTIONS) + 1] = {0};
    size_t name_count = 0;
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        const struct option_row *row = &OPTIONS[i];
        if (row->letter && is_offered(options, row))
            snprintf(letters + strlen(letters), 3, "%c%s", row->letter, row->value ? ":" : "");
        if (row->name && is_offered(options, row))
            names[name_count++] = (struct option){row->name, row->value ? required_argument : no_argument,
                                                  NULL, FIRST_LONG_OPTION + (int)i};
    }
    for (int found; (found = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        if (found == '?' || found == ':')
            reject_option(options, found, argv[optind - 1]);
        if (found == 1)
            vector_push(options->arena, &options->arguments, optarg);
        for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
            if (found != OPTIONS[i].letter && found != FIRST_LONG_OPTION + (int)i)
                continue;
            if (OPTIONS[i].apply)
                OPTIONS[i].apply(options, optarg);
            else if (OPTIONS[i].field && OPTIONS[i].value)
                *(const char **)((char *)options + OPTIONS[i].field) = optarg;
            else if (OPTIONS[i].field)
                *(bool *)((char *)options + OPTIONS[i].field) = true;
        }
    }
    for (int i = optind; i < argc; i++)
        vector_push(options->arena, &options->arguments, argv[i]);
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat status;
    return file_is_same(first, second) && stat(first, &status) == 0 && S_ISREG(status.st_mode);
}

static bool find_target(struct options *options, struct problem *problem)
{
    return (!options->command_text ||
            command_parse(options->arena, options->command_text, &options->command, problem)) &&
           (!options->command_user ||
            command_set_user(options->arena, options->command_user, &options->command, problem)) &&
           trace_check_processes(&options->run.processes, problem);
}

static void check_target(struct options *options)
{
    if (options->command_text && options->run.processes.count)
        cli_fail("-c and -x cannot be combined");
    if (options->command_user && !options->command_text)
        cli_fail("--user says who runs the command of -c, and there is none");
    if ((options->remote.uses_sudo || options->remote.merges) && !options_are_remote(options))
        cli_fail("%s needs --remote or --remote-shell", options->remote.merges ? "--merge" : "--remote-sudo");
    struct problem problem;
    bool is_here = !options_are_remote(options) && !options->replay_path;
    if (is_here && !find_target(options, &problem))
        cli_fail("%s", problem.text);
    options->run.command = options->command_text ? &options->command : NULL;
}

void options_parse(struct options *options, int argc, char **argv)
{
    options->last_stage = STAGE_RUN;
    read_options(options, argc, argv);
    if (options->script_text && options->listing)
        cli_fail("-l and -L take the place of a script");
    if (!options->script_text && !options->listing) {
        if (!options->arguments.count)
            cli_fail("no %s was given; --help shows the usage", options->compiles ? "script" : "bundle");
        options->script_path = *options->arguments.items++;
        options->arguments.count--;
    }
    if (!options->signing.key != !options->signing.certificate)
        cli_fail("--sign-key and --sign-cert go together");
    if (is_same_file(options->script_path, options->output_path))
        cli_fail("-o would overwrite the script '%s'", options->script_path);
    check_target(options);
}

void options_take_flags(struct options *options, const struct run_flags *flags)
{
    options->last_stage = STAGE_RUN;
    vector_each(process, &flags->processes)
        add_process(options, *process);
    if (flags->duration)
        set_duration(options, flags->duration);
    if (flags->runtime)
        set_runtime(options, flags->runtime);
    if (flags->on_full)
        set_on_full(options, flags->on_full);
    if (flags->memory)
        set_memory(options, flags->memory);
    check_target(options);
}
