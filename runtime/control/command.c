/* The command of -c, from text to arguments. */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <wordexp.h>

#include "runtime/runtime.h"
#include "support/file.h"

static bool starts_with_assignment(const char *word)
{
    size_t length = 0;
    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    return length && word[length] == '=';
}

bool command_parse(struct arena *arena, const char *text, struct command *command, struct problem *problem)
{
    wordexp_t words = {0};
    int outcome = wordexp(text, &words, WRDE_NOCMD);
    if (outcome == WRDE_SYNTAX)
        return problem_set(problem, "the command of -c has an unclosed quote or bracket: %s", text);

    const char *through_shell[] = {"sh", "-c", text};
    const char *const *chosen = (const char *const *)words.we_wordv;
    size_t count = words.we_wordc;
    if (outcome != 0 || (count && starts_with_assignment(chosen[0]))) {
        chosen = through_shell;
        count = COUNT_OF(through_shell);
    }
    command->arguments = arena_array(arena, char *, count + 1);
    for (size_t i = 0; i < count; i++)
        command->arguments[i] = arena_text(arena, chosen[i], strlen(chosen[i]));
    if (outcome == 0)
        wordfree(&words);
    if (!count)
        return problem_set(problem, "the command of -c is empty");

    const char *name = command->arguments[0];
    command->program = chosen == through_shell ? "/bin/sh" : file_find_program(arena, name);
    if (!command->program)
        return problem_set(problem, "cannot run '%s': %s", name,
                           strchr(name, '/') ? strerror(errno) : "no such program on PATH");
    return true;
}
