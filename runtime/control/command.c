/* The command of -c, from text to arguments. */
#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

#include "runtime/runtime.h"
#include "support/system/file.h"
#include "support/system/portable.h"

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

bool command_set_user(struct arena *arena, const char *name, struct command *command, struct problem *problem)
{
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    const struct passwd *entry = getpwnam(name);
    if (!entry && *name && !*end && number == (uid_t)number)
        entry = getpwuid((uid_t)number);
    if (!entry)
        return problem_set(problem, "there is no user '%s'%s", name,
                           portable_program() ? " in /etc/passwd" : "");
    if (entry->pw_uid != geteuid() && geteuid() != 0)
        return problem_set(problem, "only root can run the command as '%s'", name);
    struct account user = {arena_printf(arena, "%s", entry->pw_name),
                           arena_printf(arena, "%s", entry->pw_dir), entry->pw_uid, entry->pw_gid};
    command->user = arena_copy(arena, &user, sizeof user);
    return true;
}
