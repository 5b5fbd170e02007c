#include "cli/recipe.h"

#include <string.h>

#include "cli/common.h"
#include "cli/script_options.h"
#include "support/report.h"
#include "support/system/file.h"

/* Only a recipe has this option. It stands for -c, which was given only to say where probe points are looked
 * for. */
#define PROGRAM_OPTION "program"

/* The bundle may be compiled again in another working directory. */
static const char *from_root(struct arena *arena, const char *path)
{
    const char *here = *path == '/' ? NULL : file_real_path(arena, ".");
    return here ? arena_printf(arena, "%s/%s", here, path) : path;
}

static bool names_folder(const struct given_option *option)
{
    return option->row->letter == 'I';
}

static void add_option(struct arena *arena, text_list *words, const struct given_option *option)
{
    if (option->row->role != ROLE_COMPILING && option->row->role != ROLE_NEEDS_TRUST)
        return;
    vector_push(arena, words, option_spelling(arena, option->row));
    if (option->value)
        vector_push(arena, words, names_folder(option) ? from_root(arena, option->value) : option->value);
}

struct bundle_recipe recipe_of(const struct options *options, struct script script)
{
    struct arena *arena = options->arena;
    text_list words = {0};
    vector_each(option, &options->given.options)
        add_option(arena, &words, option);
    const char *program = options->compile.program ? options->compile.program : options->command.program;
    if (program) {
        vector_push(arena, &words, "--" PROGRAM_OPTION);
        bool is_elsewhere = options->run.host || compile_has_sysroot(&options->compile);
        vector_push(arena, &words, is_elsewhere ? program : from_root(arena, program));
    }
    vector_push(arena, &words, "--");
    vector_each(argument, &options->compile.arguments)
        vector_push(arena, &words, *argument);
    return (struct bundle_recipe){script.name, script.text, words};
}

/* Fills in new options, whose `given` is set too. */
static struct options *read_words(struct arena *arena, const char *origin, const text_list *words)
{
    struct options *read = options_new(arena);
    VECTOR(struct option_row) rows = {0};
    /* It has no role, as recipe_of() writes it by itself. */
    vector_push(arena, &rows, (struct option_row){0, PROGRAM_OPTION, "FILE", .last = &read->compile.program});
    for (const struct option_row *row =
             script_option_rows(read, 1U << ROLE_COMPILING | 1U << ROLE_NEEDS_TRUST);
         row->letter || row->name; row++)
        vector_push(arena, &rows, *row);
    vector_push(arena, &rows, (struct option_row){0});
    read->given = parse_stored(arena, origin, words, (struct usage){.rows = rows.items, .options = read});
    read->compile.arguments = read->given.words;
    return read;
}

static bool is_given(const struct options *options, const char *spelling)
{
    vector_each(option, &options->given.options)
        if (strcmp(option_spelling(options->arena, option->row), spelling) == 0)
            return true;
    return false;
}

/* The recipe's options, followed by the user's, which therefore win. Folders that the user names replace the
 * recipe's, which may be missing on this machine. */
static text_list join_options(const struct options *options, const struct options *stored, const char *origin)
{
    struct arena *arena = options->arena;
    text_list words = {0};
    vector_each(option, &stored->given.options) {
        const char *spelling = option_spelling(arena, option->row);
        if (option->row->role == ROLE_NEEDS_TRUST && !is_given(options, spelling))
            cli_fail("%s has %s, which a bundle cannot grant itself; give that option again", origin,
                     spelling);
        if (option->row->role == ROLE_COMPILING && !(names_folder(option) && is_given(options, spelling)))
            add_option(arena, &words, option);
    }
    vector_each(option, &options->given.options)
        add_option(arena, &words, option);
    return words;
}

static bool has_option(const struct options *stored, const struct given_option *wanted)
{
    struct arena *arena = stored->arena;
    const char *value = names_folder(wanted) ? from_root(arena, wanted->value) : wanted->value;
    vector_each(option, &stored->given.options)
        if (strcmp(option_spelling(arena, option->row), option_spelling(arena, wanted->row)) == 0 &&
            (!value || strcmp(option->value, value) == 0))
            return true;
    return false;
}

/* The first of the user's options for compiling that the bundle was not made with, or NULL. */
static const char *find_new_option(const struct options *options, const struct options *stored)
{
    vector_each(option, &options->given.options)
        if (option->row->role == ROLE_COMPILING && !has_option(stored, option))
            return option_spelling(options->arena, option->row);
    return NULL;
}

/* With --merge the end probes run here, and a bundle has code for one machine. */
static bool lacks_ends(const struct options *options, struct script script)
{
    struct bundle bundle;
    return options->compile.merges && options->compile.goal == GOAL_RUN &&
           bundle_decode(options->arena, script.text.bytes, script.text.size, &bundle,
                         &(struct problem){0}) &&
           arch_by_name(bundle.machine) != arch_native();
}

void recipe_follow(struct options *options, struct script *script)
{
    struct arena *arena = options->arena;
    struct bundle_recipe recipe;
    bool is_outdated;
    if (!bundle_read_recipe(arena, script->text.bytes, script->text.size, &recipe, &is_outdated))
        return;
    const char *origin = arena_printf(arena, "the recipe in '%s'", script->name);
    const struct options *stored = read_words(arena, origin, &recipe.options);
    const char *new_option = find_new_option(options, stored);
    if (!is_outdated && !new_option && !lacks_ends(options, *script))
        return;
    if (options->compile.arguments.count)
        cli_fail("'%s' has its arguments already; set its globals with -G", script->name);
    if (is_outdated)
        report_note("'%s' is from another build of tscript, so its script is compiled afresh", script->name);
    else if (!new_option)
        report_note("'%s' has no end probes for this machine, so its script is compiled afresh",
                    script->name);
    else
        report_note("'%s' was not compiled with this %s, so its script is compiled afresh", script->name,
                    new_option);

    if (bundle_has_magic(recipe.script.bytes, recipe.script.size))
        cli_fail("%s has a bundle in the place of its script", origin);
    /* It becomes part of the path of the folder in which a module's build runs make. */
    const char *release = stored->compile.kernel_release;
    if (release && (*release == '.' || strchr(release, '/')))
        cli_fail("%s gives -r a path, and not a kernel's release", origin);
    text_list words = join_options(options, stored, origin);
    const struct options *joined = read_words(arena, origin, &words);

    struct compile_options compile = joined->compile;
    compile.run = &options->run;
    compile.goal = options->compile.goal;
    compile.program = stored->compile.program;
    compile.arguments = stored->compile.arguments;
    /* A run merges only if the user asks for that now. */
    compile.merges = compile.goal == GOAL_RUN ? options->compile.merges : compile.merges;
    options->compile = compile;
    options->given = joined->given;
    *script = (struct script){recipe.name, recipe.script};
}
