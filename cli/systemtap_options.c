#include "cli/systemtap_options.h"

#include <ctype.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "support/system/cache.h"

#define EXAMPLES "/usr/share/systemtap/examples"

static void use_dyninst(struct options *options, const char *value)
{
    (void)value;
    option_set_runtime(options, "user");
}

static void use_bpf(struct options *options, const char *value)
{
    (void)value;
    option_set_runtime(options, "bpf");
}

static void leave_cache(struct options *options, const char *value)
{
    (void)options, (void)value;
    cache_turn_off();
}

static void set_colouring(struct options *options, const char *value)
{
    options->colouring = !value || strcmp(value, "always") == 0 ? COLOUR_ALWAYS
                         : strcmp(value, "never") == 0          ? COLOUR_NEVER
                                                                : COLOUR_IF_IT_SUITS;
    if (!options->colouring && strcmp(value, "auto") != 0)
        cli_fail("--color takes never, always or auto, not '%s'", value);
}

/* As in SystemTap, a size without a unit is in mebibytes. */
static void set_file_limits(struct options *options, const char *value)
{
    static const char UNITS[] = "KMG";
    char *end;
    uint64_t size = strtoull(value, &end, 10);
    const char *unit = *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    end += unit != NULL;
    if (!isdigit((unsigned char)*value) || !size || size > INT32_MAX || (*end && *end != ','))
        cli_fail("-S takes SIZE or SIZE,COUNT, with a size in mebibytes or such as 64K or 2G, not '%s'",
                 value);
    options->run.file_bytes = size << 10 * (unit ? unit - UNITS + 1 : 2);
    options->run.file_count = *end ? (uint64_t)parse_number("the count of -S", end + 1, 1, INT32_MAX) : 0;
}

void systemtap_options_add(struct options *options, option_row_list *rows)
{
    static const char NO_SERVER[] = "it needs no compile server; compile with -p4, or use --remote";
    static const char NO_LIMIT[] = "set limits with ulimit or prlimit, and the script's memory with --memory";
    static const char NO_PRIVILEGE[] = "probes in your own programs need no privilege, with -c or -x";
    const struct option_row all[] = {
        {'S', NULL, "SIZE[,COUNT]", "write FILE.0, FILE.1... of SIZE MiB each, and keep COUNT", ROLE_RUNNING,
         .apply = set_file_limits},
        {'F', NULL, NULL, "go into the background once the probes are attached", ROLE_RUNNING,
         .is_given = &options->runs_in_background},

        {0, "dyninst", .role = ROLE_COMPILING, .apply = use_dyninst},
        {0, "bpf", .role = ROLE_COMPILING, .apply = use_bpf},
        {0, "vp", "DIGITS", .role = ROLE_RUNNING, .is_given = &options->run.verbose},
        {0, "disable-cache", .role = ROLE_DIRECTING, .apply = leave_cache},
        {0, "poison-cache", .role = ROLE_DIRECTING, .apply = leave_cache},
        {0, "color", "WHEN", .role = ROLE_DIRECTING, .apply = set_colouring, .value_is_optional = true},
        {0, "colour", "WHEN", .role = ROLE_DIRECTING, .apply = set_colouring, .value_is_optional = true},
        {0, "example", .role = ROLE_DIRECTING, .is_given = &options->is_example},

        {'d', .value = "FILE", .role = ROLE_DIRECTING},
        {'k', .role = ROLE_DIRECTING},
        {'P', .role = ROLE_DIRECTING},
        {'R', .value = "FOLDER", .role = ROLE_DIRECTING},
        {'s', .value = "MEGABYTES", .role = ROLE_DIRECTING},
        {'u', .role = ROLE_DIRECTING},
        {0, "all-modules", .role = ROLE_DIRECTING},
        {0, "check-version", .role = ROLE_DIRECTING},
        {0, "clean-cache", .role = ROLE_DIRECTING},
        {0, "download-debuginfo", "HOW", .role = ROLE_DIRECTING, .value_is_optional = true},
        {0, "ldd", .role = ROLE_DIRECTING},
        {0, "prologue-searching", "WHEN", .role = ROLE_DIRECTING, .value_is_optional = true},
        {0, "remote-prefix", .role = ROLE_DIRECTING},
        {0, "save-uprobes", .role = ROLE_DIRECTING},
        {0, "use-server-on-error", "WHETHER", .role = ROLE_DIRECTING, .value_is_optional = true},

        {'b', .refusal = "each CPU has a buffer already, and -o writes them to one file, in order"},
        {'B', .value = "FLAG", .refusal = "put a module's compiler flags in the variable KCFLAGS"},
        {'i', "interactive", .refusal = "give a script with -e, and explore with -l and -L"},
        {'t',
         .refusal =
             "count hits with 'global n probe POINT { n[pp()]++ }', and time them with 'tscript profile'"},
        {0, "list-servers", "WHICH", .refusal = NO_SERVER, .value_is_optional = true},
        {0, "trust-servers", "HOW", .refusal = NO_SERVER, .value_is_optional = true},
        {0, "use-server", "HOST", .refusal = NO_SERVER, .value_is_optional = true},
        {0, "modinfo", "NAME=VALUE", .refusal = "put MODULE_INFO() in the script's embedded C"},
        {0, "monitor", "SECONDS", .refusal = "show globals from a timer or a procfs probe",
         .value_is_optional = true},
        {0, "privilege", "LEVEL", .refusal = NO_PRIVILEGE, .value_is_optional = true},
        {0, "unprivileged", .refusal = NO_PRIVILEGE},
        {0, "rlimit-as", "N", .refusal = NO_LIMIT},
        {0, "rlimit-cpu", "N", .refusal = NO_LIMIT},
        {0, "rlimit-fsize", "N", .refusal = NO_LIMIT},
        {0, "rlimit-nproc", "N", .refusal = NO_LIMIT},
        {0, "rlimit-stack", "N", .refusal = NO_LIMIT},
        {0, "sign-module", .refusal = "give the key to --sign-key and --sign-cert"},
        {0, "sysenv", "NAME=VALUE",
         .refusal = "--remote uses the host's own environment; give files by their whole paths"},
        {0, "target-namespaces", "PID",
         .refusal =
             "ns_pid() and its kin use each task's own; to number by another, start tscript with nsenter"},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        vector_push(options->arena, rows, all[i]);
}

const char *systemtap_find_example(struct arena *arena, const char *name)
{
    glob_t found = {0};
    glob(arena_printf(arena, EXAMPLES "/{,*/}%s", name), GLOB_BRACE, NULL, &found);
    const char *path = found.gl_pathc ? arena_printf(arena, "%s", found.gl_pathv[0]) : NULL;
    globfree(&found);
    if (!path)
        cli_fail("there is no example '%s' in " EXAMPLES "; on Debian, they are in systemtap-doc", name);
    return path;
}
