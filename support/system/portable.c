#include "support/system/portable.h"

#include <nss.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/system/file.h"

text_list portable_command(struct arena *arena, const char *folder, const char *name)
{
    /* The loader reads $ORIGIN as the program's folder, whose own name might have a colon. */
    const char *const words[] = {
        arena_printf(arena, "%s/%s", folder, LOADER_NAME),
        "--inhibit-cache",
        "--library-path",
        "$ORIGIN",
        "--audit",
        "own-libraries.so",
        arena_printf(arena, "%s/%s", folder, name),
    };
    text_list command = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        vector_push(arena, &command, words[i]);
    return command;
}

void portable_execute(const char *folder, const char *name, char *const *arguments)
{
    static struct arena arena;
    text_list command = portable_command(&arena, folder, name);
    for (; *arguments; arguments++)
        vector_push(&arena, &command, *arguments);
    vector_push(&arena, &command, NULL);
    execv(command.items[0], (char *const *)command.items);
}

/* The kernel gives an interpreter's base only if it has loaded one. The loader names the program. */
const char *portable_program(void)
{
    return getauxval(AT_BASE) ? NULL : (const char *)getauxval(AT_EXECFN);
}

const char *portable_folder(struct arena *arena)
{
    const char *program = portable_program();
    return program ? arena_text(arena, program, (size_t)(file_base_name(program) - program)) : NULL;
}

void portable_settle(void)
{
    static const char *const DATABASES[] = {"passwd", "group", "initgroups"};
    if (!portable_program())
        return;
    prctl(PR_SET_NAME, file_base_name(portable_program()));
    /* Any other source of users is a library of the machine's. */
    for (size_t i = 0; i < COUNT_OF(DATABASES); i++)
        __nss_configure_lookup(DATABASES[i], "files");
}
