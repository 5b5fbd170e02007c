#include "runtime/maps/expected_files.h"

#include <string.h>

#include "debuginfo/libraries.h"
#include "support/system/file.h"

/* The command may be a wrapper, so any program that it names counts. */
static text_list likely_files(const struct command *command, struct arena *arena, const text_list *named)
{
    enum {
        MOST_PROGRAMS = 8
    };
    text_list programs = {0};
    vector_push(arena, &programs, command->program);
    for (char **argument = command->arguments + 1; *argument; argument++) {
        char *words = arena_printf(arena, "%s", *argument);
        for (const char *word; programs.count < MOST_PROGRAMS && (word = strsep(&words, " ;&|()="));) {
            const char *program = *word ? file_find_program(arena, word) : NULL;
            if (program)
                text_list_add(arena, &programs, program);
        }
    }
    vector_each(path, named)
        if (**path)
            text_list_add(arena, &programs, *path);
    text_list files = {0};
    vector_each(program, &programs) {
        const char *path = file_real_path(arena, *program);
        text_list own = path ? libraries_of_program(arena, path) : (text_list){0};
        vector_each(file, &own)
            text_list_add(arena, &files, *file);
    }
    return files;
}

void user_maps_expect_command(struct maps_keeper *keeper, const struct command *command,
                              const text_list *named)
{
    struct arena arena = {0};
    text_list likely = likely_files(command, &arena, named);
    vector_each(path, &likely)
        user_maps_expect(keeper, *path);
    arena_free(&arena);
}
