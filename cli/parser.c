#include "cli/parser.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"

enum {
    PLAIN_WORD = 1,
    FIRST_LONG_OPTION = 256,
    HELP_COLUMN = 32,
};

static const struct option_row HELP = {'h', "help", .help = "show this help"};

struct parser {
    struct arena *arena;
    struct usage usage;
    const char *subcommand; /* or NULL */
    const char *origin;     /* of stored words, or NULL */
    VECTOR(const struct option_row *) rows;
};

static _Noreturn void show_help(const struct parser *parser)
{
    if (parser->subcommand)
        printf("usage: tscript %s [OPTION...] ", parser->subcommand);
    printf("%s\n\n", parser->usage.synopsis);
    vector_each(item, &parser->rows) {
        const struct option_row *row = *item;
        if (!row->help || (row == &HELP && parser->subcommand))
            continue;
        int width = printf("  %s", option_spelling(parser->arena, row));
        if (row->letter && row->name)
            width += printf(", --%s", row->name);
        if (row->value)
            width += printf("%c%s", row->name ? '=' : ' ', row->value);
        printf("%*s%s\n", HELP_COLUMN - width, "", row->help);
    }
    exit(EXIT_SUCCESS);
}

static _Noreturn void reject(const struct parser *parser, bool lacks_value, const char *word)
{
    bool is_letter = optopt && optopt < FIRST_LONG_OPTION;
    const char *name = is_letter ? arena_printf(parser->arena, "-%c", optopt) : word;
    if (parser->origin)
        cli_fail("%s has the option '%s'%s", parser->origin, name,
                 lacks_value ? " without its value" : ", which it may not have");
    if (lacks_value)
        cli_fail("option '%s' needs a value", name);
    if (strcmp(name, "--list-options") == 0 || strcmp(name, "--list-commands") == 0)
        cli_fail("tscript has no %s: --help lists them", name);
    if (parser->subcommand)
        cli_fail("%s has no option '%s'; 'tscript %s --help' lists its options", parser->subcommand, name,
                 parser->subcommand);
    if (is_letter && isdigit(optopt))
        cli_fail("unknown option '%s'; put -- before a script argument that starts with a dash", name);
    cli_fail("unknown option '%s'; --help lists the options", name);
}

static void apply(const struct parser *parser, const struct option_row *row, const char *value)
{
    if (row == &HELP)
        show_help(parser);
    const char *name = row->name ? arena_printf(parser->arena, "--%s", row->name)
                                 : arena_printf(parser->arena, "-%c", row->letter);
    if (row->refusal)
        cli_fail("tscript has no %s: %s", name, row->refusal);
    if (row->text && *row->text)
        cli_fail("%s can be given only once", name);
    if (row->names_target && !value[strspn(value, ", \t\n")])
        cli_fail("the value of %s is empty", name);

    if (row->is_given)
        *row->is_given = true;
    else if (row->text)
        *row->text = value;
    else if (row->last)
        *row->last = value;
    else if (row->each)
        vector_push(parser->arena, row->each, value);
    else if (row->list)
        text_list_add_split(parser->arena, row->list, value);
    else if (row->apply)
        row->apply(parser->usage.options, value);
}

/* The rows as getopt_long() wants them. A long option is known by its place among them. */
static const struct option *describe_rows(const struct parser *parser, const char **letters)
{
    struct option *names = arena_array(parser->arena, struct option, parser->rows.count + 1);
    struct option *next = names;
    /* The leading dash delivers other words in order, wherever they stand. */
    *letters = "-:";
    for (size_t i = 0; i < parser->rows.count; i++) {
        const struct option_row *row = parser->rows.items[i];
        if (row->letter)
            *letters = arena_printf(parser->arena, "%s%c%s", *letters, row->letter, row->value ? ":" : "");
        if (row->name)
            *next++ = (struct option){row->name,
                                      row->value_is_optional ? optional_argument
                                      : row->value           ? required_argument
                                                             : no_argument,
                                      NULL, FIRST_LONG_OPTION + (int)i};
    }
    return names;
}

static struct command_line parse(struct parser *parser, int argc, char **argv)
{
    struct arena *arena = parser->arena;
    for (const struct option_row *row = parser->usage.rows; row && (row->letter || row->name); row++)
        vector_push(arena, &parser->rows, row);
    if (!parser->origin)
        vector_push(arena, &parser->rows, &HELP);
    const char *letters;
    const struct option *names = describe_rows(parser, &letters);

    struct command_line line = {0};
    optind = 0; /* has glibc forget any earlier command line */
    for (int found; (found = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        if (found == '?' || found == ':')
            reject(parser, found == ':', argv[optind - 1]);
        if (found == PLAIN_WORD)
            vector_push(arena, &line.words, optarg);
        for (size_t i = 0; i < parser->rows.count; i++) {
            const struct option_row *row = parser->rows.items[i];
            if (found != row->letter && found != FIRST_LONG_OPTION + (int)i)
                continue;
            apply(parser, row, optarg);
            vector_push(arena, &line.options, (struct given_option){row, row->value ? optarg : NULL});
        }
    }
    for (int i = optind; i < argc; i++)
        vector_push(arena, &line.words, argv[i]);
    return line;
}

struct command_line parse_program(struct arena *arena, int argc, char **argv, struct usage usage)
{
    return parse(&(struct parser){.arena = arena, .usage = usage}, argc, argv);
}

text_list parse_subcommand(struct arena *arena, int argc, char **argv, struct usage usage)
{
    text_list words =
        parse(&(struct parser){.arena = arena, .usage = usage, .subcommand = argv[0]}, argc, argv).words;
    if (words.count < usage.least || words.count > usage.most)
        cli_fail("usage: tscript %s [OPTION...] %s", argv[0], usage.synopsis);
    return words;
}

struct command_line parse_stored(struct arena *arena, const char *origin, const text_list *words,
                                 struct usage usage)
{
    char **argv = arena_array(arena, char *, words->count + 2);
    argv[0] = (char *)origin;
    for (size_t i = 0; i < words->count; i++)
        argv[i + 1] = (char *)words->items[i];
    return parse(&(struct parser){.arena = arena, .usage = usage, .origin = origin}, (int)words->count + 1,
                 argv);
}

const char *option_spelling(struct arena *arena, const struct option_row *row)
{
    return row->letter ? arena_printf(arena, "-%c", row->letter) : arena_printf(arena, "--%s", row->name);
}

const char *optional_word(text_list words)
{
    return words.count ? words.items[0] : NULL;
}

static int64_t parse_in_base(int base, const char *what, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, base);
    if (errno || end == text || *end || value < least || value > most)
        cli_fail("%s takes a number from %" PRId64 " to %" PRId64 ", not '%s'", what, least, most, text);
    return value;
}

int64_t parse_number(const char *what, const char *text, int64_t least, int64_t most)
{
    return parse_in_base(10, what, text, least, most);
}

int64_t parse_c_number(const char *what, const char *text, int64_t least, int64_t most)
{
    return parse_in_base(0, what, text, least, most);
}
