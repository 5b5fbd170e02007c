#include "cli/lttng_words.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/common.h"

static const char RELEASE_ONE_VERBS[] = "@(doctor|create|set-session|enable-event|disable-event|add-context|"
                                        "start|stop|destroy|list|status|record|"
                                        "view|convert|rtt|top|profile|stacks)";
/* These have nothing to do with lttng. */
static const char OWN_VERBS[] = "@(doctor|record|convert|rtt|top|profile|stacks)";

#define TRIGGERS \
    "a trigger here is a script, whose probe can test any condition and then call snapshot() or system()"

static const struct {
    const char *name, *advice;
} ABSENT_VERBS[] = {
    {"add-trigger", TRIGGERS},
    {"remove-trigger", TRIGGERS "; end that script"},
    {"list-triggers", TRIGGERS "; it lasts as long as its process"},
    {"clear", "set the events so far aside with 'tscript rotate', and delete that folder"},
    {"regenerate", "'tscript stop' and then 'tscript start' write new metadata and a new state dump"},
    {"metadata", "'tscript stop' and then 'tscript start' write new metadata"},
};

#define NO_DAEMON "it needs no daemon, so leave the option out"

static const struct general_option {
    const char *spellings;
    bool has_value;
    const char *advice; /* NULL if it changes nothing here */
} GENERAL_OPTIONS[] = {
    {"@(-n|--no-sessiond)", false, NULL},
    {"@(-m?(xml)|--mi)", true, "there is no XML; read the text of 'tscript list' and 'tscript status'"},
    {"@(-g|--group)", true, "recordings belong to one user, and there is no tracing group"},
    {"--sessiond-path", true, NO_DAEMON},
    {"--relayd-path", true, "it sends to no relay daemon, and reads from one with 'tscript top net://HOST'"},
    {"@(-q|--quiet)", false, "send the output to /dev/null"},
    {"@(-+(v)|--verbose)", false,
     "'tscript status' shows a recording, and 'tscript record -v' how it is made"},
    {"--list-commands", false, "--help lists the subcommands"},
};

/* Before a script, these have meanings of their own. */
static const char SHARED_OPTIONS[] = "@(-m*|-g|-+(v)|--verbose)";

static bool matches(const char *pattern, const char *word)
{
    return fnmatch(pattern, word, FNM_EXTMATCH) == 0;
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool lttng_word_is_script(const char *word)
{
    return !matches(RELEASE_ONE_VERBS, word) && is_file(word);
}

static const char *advice_for_verb(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(ABSENT_VERBS); i++)
        if (strcmp(word, ABSENT_VERBS[i].name) == 0)
            return ABSENT_VERBS[i].advice;
    return NULL;
}

static void refuse_if_absent(const char *verb)
{
    if (advice_for_verb(verb))
        cli_fail("tscript has no %s: %s", verb, advice_for_verb(verb));
}

static bool is_lttng_verb(const text_list *subcommands, const char *word)
{
    return advice_for_verb(word) || matches("@(help|version)", word) ||
           (text_list_has(subcommands, word) && !matches(OWN_VERBS, word));
}

static const struct general_option *general_option(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(GENERAL_OPTIONS); i++)
        if (matches(GENERAL_OPTIONS[i].spellings, name))
            return &GENERAL_OPTIONS[i];
    return NULL;
}

/* Returns how many words after the program's name are general options that change nothing. */
static int skip_general_options(struct arena *arena, const text_list *subcommands, int argc, char **argv)
{
    const char *refusal = NULL;
    bool suits_script = true;
    int next = 1;
    while (next < argc) {
        const char *word = argv[next];
        const char *name = arena_text(arena, word, strcspn(word, "="));
        const struct general_option *option = general_option(name);
        if (!option)
            break;
        next++;
        /* In `-g SCRIPT list`, the last word is the script's argument. */
        bool is_guru = strcmp(word, "-g") == 0 && next < argc && (*argv[next] == '-' || is_file(argv[next]));
        if (option->has_value && !is_guru && !strchr(word, '=') && strcmp(word, "-mxml") != 0 && next < argc)
            next++;
        suits_script &= matches(SHARED_OPTIONS, name);
        if (option->advice && !refusal)
            refusal =
                arena_printf(arena, "tscript has no %s%s: %s", name,
                             matches(SHARED_OPTIONS, name) ? " before a subcommand" : "", option->advice);
    }
    bool has_verb = next < argc && is_lttng_verb(subcommands, argv[next]) && !is_file(argv[next]);
    for (int i = next; i < argc; i++)
        has_verb &= strcmp(argv[i], "-e") != 0;
    if (suits_script && !has_verb)
        return 0;
    if (refusal)
        cli_fail("%s", refusal);
    return next - 1;
}

/* Returns the new count of words. */
static int ask_for_help(const text_list *subcommands, int argc, char **argv)
{
    const char *verb = argc > 2 ? argv[2] : "help";
    refuse_if_absent(verb);
    if (*verb == '-' || matches("@(help|version)", verb)) {
        argv[1] = (char *)"--help";
        return 2;
    }
    if (!text_list_has(subcommands, verb))
        cli_fail("there is no subcommand '%s'; --help lists them", verb);
    if (lttng_word_is_script(verb))
        cli_fail("'%s' is a file here, which tscript takes for a script; ask in another folder", verb);
    argv[1] = argv[2];
    argv[2] = (char *)"--help";
    return 3;
}

void lttng_words_translate(struct arena *arena, const text_list *subcommands, int *argc, char ***argv)
{
    int skipped = skip_general_options(arena, subcommands, *argc, *argv);
    char **words = *argv + skipped;
    words[0] = **argv;
    *argv = words;
    *argc -= skipped;
    if (*argc < 2 || lttng_word_is_script(words[1]))
        return;
    refuse_if_absent(words[1]);
    if (strcmp(words[1], "help") == 0)
        *argc = ask_for_help(subcommands, *argc, words);
    else if (strcmp(words[1], "version") == 0)
        words[1] = (char *)"--version";
    words[*argc] = NULL;
}
