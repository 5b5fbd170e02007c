#include "tools/profile/freebsd.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/embedded.h"
#include "support/system/file.h"
#include "tools/profile/readers/import.h"

enum {
    NO_SUCH_PROGRAM = 127
};

/* progenyof() includes the process itself. */
static const char *predicate(const struct dtrace_run *run)
{
    struct arena *arena = run->profile->arena;
    if (run->sampling->is_system_wide)
        return run->sampling->keeps_idle ? "" : " && execname != \"idle\"";
    text_list tests = {0};
    if (run->command)
        vector_push(arena, &tests, "progenyof($target)");
    vector_each(pid, &run->processes)
        vector_push(arena, &tests, arena_printf(arena, "progenyof(%d)", *pid));
    return arena_printf(arena, " && (%s)", text_list_join(arena, &tests, " || "));
}

/* DTrace looks up a process's names when it prints, which must be while that still runs. arg0 is the address
 * in the kernel, or 0. */
static const char *make_script(const struct dtrace_run *run)
{
    struct buffer script = {0};
    uint64_t rate = ((uint64_t)SECOND + run->sampling->period / 2) / run->sampling->period;
    const char *mine = predicate(run);
    buffer_printf(&script,
                  "profile-%" PRIu64 " /arg0 != 0%s/ { @kernel[execname, stack(), ustack()] = count(); }\n",
                  rate, mine);
    buffer_printf(&script, "profile-%" PRIu64 " /arg0 == 0%s/ { @user[execname, ustack()] = count(); }\n",
                  rate, mine);
    buffer_add_text(&script,
                    "tick-1s, END { printa(@kernel); trunc(@kernel); printa(@user); trunc(@user); }\n");
    if (run->duration)
        buffer_printf(&script, "tick-%" PRId64 "ms { exit(0); }\n",
                      (run->duration + MILLISECOND - 1) / MILLISECOND);
    return buffer_finish(&script, run->profile->arena);
}

const char *const *freebsd_command(struct dtrace_run *run)
{
    struct arena *arena = run->profile->arena;
    run->script = make_script(run);
    run->mark = arena_printf(arena, "tscript-%08x%08x", arc4random(), arc4random());
    const char *const first[] = {"sh",
                                 "-c",
                                 embedded_find("run_dtrace.sh")->bytes,
                                 "sh",
                                 run->mark,
                                 run->command ? run->command : "",
                                 "-x",
                                 arena_printf(arena, "stackframes=%" PRIu64, run->sampling->depth),
                                 "-x",
                                 arena_printf(arena, "ustackframes=%" PRIu64, run->sampling->depth),
                                 "-x",
                                 "aggsize=16m",
                                 "-n",
                                 run->script};
    text_list words = {0};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        vector_push(arena, &words, first[i]);
    vector_each(pid, &run->processes) {
        vector_push(arena, &words, "-p");
        vector_push(arena, &words, arena_printf(arena, "%d", *pid));
    }
    vector_push(arena, &words, NULL);
    return words.items;
}

/* Takes what comes before the next mark, or all that is left. Returns whether there was a mark. */
static bool take_part(const struct dtrace_run *run, struct bundle_bytes *rest, struct bundle_bytes *part)
{
    const char *line = arena_printf(run->profile->arena, "%s\n", run->mark);
    const char *found = memmem(rest->bytes, rest->size, line, strlen(line));
    *part = (struct bundle_bytes){rest->bytes, found ? (size_t)(found - rest->bytes) : rest->size};
    size_t taken = part->size + (found ? strlen(line) : 0);
    *rest = (struct bundle_bytes){rest->bytes + taken, rest->size - taken};
    return found;
}

/* Shows the errors but for DTrace's routine notes. Returns whether one says that the command failed. */
static bool read_errors(const struct dtrace_run *run, struct bundle_bytes errors)
{
    bool has_failed = false;
    char *rest = arena_text(run->profile->arena, errors.bytes, errors.size);
    for (const char *line; (line = strsep(&rest, "\n")) && (*line || rest);) {
        const char *message = dtrace_read_message(run->profile, line);
        if (message && (strncmp(message, "description '", strlen("description '")) == 0 ||
                        strstr(message, " has exited")))
            continue;
        has_failed |= message && run->command &&
                      (strstr(message, " exited with status ") || strstr(message, " terminated by "));
        report_line("%s", line);
    }
    return has_failed;
}

bool freebsd_read(const struct dtrace_run *run, int status, const struct buffer *output, bool *has_failed,
                  struct problem *problem)
{
    struct bundle_bytes rest = {output->bytes ? output->bytes : "", output->length};
    struct bundle_bytes printed;
    struct bundle_bytes errors;
    take_part(run, &rest, &printed);
    bool is_whole = take_part(run, &rest, &errors);
    file_write_descriptor(STDOUT_FILENO, printed.bytes, printed.size);
    *has_failed = read_errors(run, errors) || status != 0;
    if (!is_whole)
        return problem_set(problem, "%s",
                           status == NO_SUCH_PROGRAM ? "the host has no dtrace" : "the host sent no profile");
    struct import import = {
        .profile = run->profile, .name = "<dtrace>", .depth = run->sampling->depth, .problem = problem};
    if (!import_dtrace_output(&import, rest.bytes, rest.size))
        return false;
    if (status && run->profile->samples)
        report_warning("dtrace ended with status %d, so the profile may be incomplete", status);
    return !status || run->profile->samples ||
           problem_set(problem,
                       "dtrace failed; it needs root, which --remote-sudo gives, and 'kldload dtraceall'");
}
