#include "cli/parser.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "tools/live/plan.h"

enum {
    FIRST_LONG_FLAG = 256,
    HELP_COLUMN = 32,
};

static _Noreturn void show_help(const char *command, const struct usage *usage)
{
    printf("usage: tscript %s [OPTION...] %s\n\n", command, usage->words);
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        if (!flag->help)
            continue;
        int width =
            flag->letter ? printf("  -%c, --%s", flag->letter, flag->name) : printf("  --%s", flag->name);
        width += flag->value ? printf("=%s", flag->value) : 0;
        printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
    }
    exit(EXIT_SUCCESS);
}

static void apply(struct arena *arena, const struct flag *flag)
{
    if (flag->is_given)
        *flag->is_given = true;
    if (flag->text && *flag->text)
        cli_fail("--%s can be given only once", flag->name);
    if (flag->text)
        *flag->text = optarg;
    if (flag->list)
        split_names(arena, optarg, flag->list);
    if (flag->is_target && !optarg[strspn(optarg, ", \t\n")])
        cli_fail("the value of --%s is empty", flag->name);
    if (flag->each)
        vector_push(arena, flag->each, optarg);
}

text_list flags_parse(struct arena *arena, int argc, char **argv, struct usage usage)
{
    struct buffer letters = {0};
    VECTOR(struct option) names = {0};
    buffer_add_text(&letters, "-:h");
    for (const struct flag *flag = usage.flags; flag->name; flag++) {
        if (flag->letter)
            buffer_printf(&letters, "%c%s", flag->letter, flag->value ? ":" : "");
        vector_push(
            arena, &names,
            (struct option){flag->name, flag->value != NULL, NULL, FIRST_LONG_FLAG + (int)names.count});
    }
    vector_push(arena, &names, (struct option){"help", no_argument, NULL, 'h'});
    vector_push(arena, &names, (struct option){0});
    text_list words = {0};
    for (int found; (found = getopt_long(argc, argv, letters.bytes, names.items, NULL)) != -1;) {
        const char *spelling =
            optopt && optopt < FIRST_LONG_FLAG ? arena_printf(arena, "-%c", optopt) : argv[optind - 1];
        if (found == 'h')
            show_help(argv[0], &usage);
        if (found == ':')
            cli_fail("option '%s' needs a value", spelling);
        if (found == '?')
            cli_fail("%s has no option '%s'; 'tscript %s --help' lists its options", argv[0], spelling,
                     argv[0]);
        if (found == 1)
            vector_push(arena, &words, optarg);
        for (const struct flag *flag = usage.flags; flag->name; flag++)
            if (found == flag->letter || found == FIRST_LONG_FLAG + (flag - usage.flags))
                apply(arena, flag);
    }
    buffer_free(&letters);
    for (int i = optind; i < argc; i++)
        vector_push(arena, &words, argv[i]);
    if (words.count < usage.least || words.count > usage.most)
        cli_fail("usage: tscript %s [OPTION...] %s", argv[0], usage.words);
    return words;
}

const char *optional_word(text_list words)
{
    return words.count ? words.items[0] : NULL;
}

int64_t flags_number(const char *flag, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || end == text || *end || value < least || value > most)
        cli_fail("%s takes a number from %" PRId64 " to %" PRId64 ", not '%s'", flag, least, most, text);
    return value;
}

pid_list flags_processes(struct arena *arena, const text_list *texts)
{
    pid_list processes = {0};
    vector_each(text, texts)
        vector_push(arena, &processes, (pid_t)flags_number("-x", *text, 1, INT32_MAX));
    return processes;
}
