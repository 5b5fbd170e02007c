#include "tools/doctor/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/system/portable.h"
#include "support/system/process.h"

#define PATIENCE_SECONDS "30"
#define SUCCESS "the probe has fired\n"

enum {
    PAUSE_MILLISECONDS = 5
};

void trial_be_target(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    do
        STAP_PROBE(tscript, trial);
    while (poll(&input, 1, PAUSE_MILLISECONDS) == 0);
}

static const char *own_program(void)
{
    return portable_program() ? portable_program() : "/proc/self/exe";
}

/* The words that start this program with `arguments`. Both end with NULL. */
static const char *const *own_command(struct arena *arena, const char *const *arguments)
{
    text_list words = {0};
    if (portable_program())
        words = portable_command(arena, portable_folder(arena), file_base_name(portable_program()));
    else
        vector_push(arena, &words, own_program());
    do
        vector_push(arena, &words, *arguments);
    while (*arguments++);
    return words.items;
}

static const char *const *target_command(struct arena *arena)
{
    static const char OPTION[] = "--" TRIAL_TARGET_OPTION;
    return own_command(arena, (const char *[]){"doctor", OPTION, NULL});
}

/* For -c, which splits its text as a shell would. */
static const char *quote_words(struct arena *arena, const char *const *words)
{
    struct buffer text = {0};
    for (; *words; words++) {
        buffer_add_text(&text, " '");
        for (const char *next = *words; *next; next++)
            buffer_printf(&text, *next == '\'' ? "'\\%c'" : "%c", *next);
        buffer_add_text(&text, "'");
    }
    return buffer_finish(&text, arena);
}

/* An error says more than the warnings before it. */
static const char *find_complaint(struct arena *arena, const char *said, int status)
{
    static const char *const LEADS[] = {"error: ", "warning: "};
    for (size_t i = 0; i < COUNT_OF(LEADS); i++) {
        const char *line = strstr(said, LEADS[i]);
        if (line) {
            line += strlen(LEADS[i]);
            return arena_text(arena, line, strcspn(line, "\n"));
        }
    }
    return status < 0 ? "a trial run could not start or was killed; a sandbox may forbid a call that it makes"
                      : "the probe of a trial run did not fire";
}

static const char *run_trial(struct arena *arena, const char *runtime, const char *point,
                             const char *target_option, const char *target)
{
    const char *script = arena_printf(arena, "probe %s { if (pid() == target()) { print(@2) exit() } }",
                                      point ? point : "process(@1).provider(\"tscript\").mark(\"trial\")");
    const char *arguments[] = {"--runtime", runtime, "-T",          PATIENCE_SECONDS, target_option, target,
                               "-e",        script,  own_program(), SUCCESS,          NULL};
    struct buffer output = {0};
    int status = process_run(own_command(arena, arguments), -1, true, &output);
    const char *said = buffer_finish(&output, arena);
    return status == 0 && strstr(said, SUCCESS) ? NULL : find_complaint(arena, said, status);
}

const char *trial_of_command(struct arena *arena, const char *runtime, const char *point)
{
    return run_trial(arena, runtime, point, "-c", quote_words(arena, target_command(arena)));
}

/* The target is a sibling of the run and not its descendant, as Yama tells those apart. */
const char *trial_of_attaching(struct arena *arena)
{
    int input[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        return arena_printf(arena, "cannot create a pipe: %s", strerror(errno));
    const char *const *words = target_command(arena);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    pid_t target;
    int cause = posix_spawn(&target, *words, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(input[0]);
    const char *obstacle = cause ? arena_printf(arena, "cannot start a process: %s", strerror(cause))
                                 : run_trial(arena, "user", NULL, "-x", arena_printf(arena, "%d", target));
    close(input[1]);
    if (!cause)
        TEMP_FAILURE_RETRY(waitpid(target, NULL, 0));
    return obstacle;
}
