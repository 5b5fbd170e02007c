#include "tools/profile/freebsd.h"

#include <ctype.h>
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
static const char *predicate(const struct freebsd_run *run)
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
static const char *make_script(const struct freebsd_run *run)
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

static text_list dtrace_command(struct freebsd_run *run)
{
    struct arena *arena = run->profile->arena;
    run->script = make_script(run);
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
    return words;
}

bool freebsd_choose_event(struct arena *arena, const char *name, struct sampling *sampling,
                          struct problem *problem)
{
    /* Where perf's name is not one of libpmc's. That has a `cycles` too, but for a counter that cannot
     * sample. */
    static const struct {
        const char *perf, *libpmc;
    } NAMES[] = {
        {"cpu-clock", NULL},
        {"task-clock", NULL},
        {"cycles", "unhalted-core-cycles"},
        {"cpu-cycles", "unhalted-core-cycles"},
        {"branch-instructions", "branches"},
        {"branch-misses", "branch-mispredicts"},
        {"cache-misses", "llc-misses"},
        {"page-faults", "PAGE_FAULT.ALL"},
        {"faults", "PAGE_FAULT.ALL"},
    };
    static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,=+-";
    if (!isalnum((unsigned char)*name) || name[strspn(name, LETTERS)])
        return problem_set(problem, "'%s' is no name of an event; 'pmcstat -L' on the host lists them", name);
    sampling->point = arena_printf(arena, "%s", name);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(name, NAMES[i].perf) == 0)
            sampling->point = NAMES[i].libpmc;
    return true;
}

/* These are primes, so that samples do not fall in step with a loop. hwpmc does not sample every event. */
uint64_t freebsd_usual_period(const char *event)
{
    if (strcasestr(event, "fault"))
        return 1009;
    return strcasestr(event, "mis") ? 10007 : 2000003;
}

/* An option of pmcstat's applies to the counters that come after it. */
static text_list pmcstat_command(struct freebsd_run *run)
{
    struct arena *arena = run->profile->arena;
    const struct sampling *sampling = run->sampling;
    text_list own = {0};
    if (!sampling->is_system_wide)
        vector_push(arena, &own, "-d");
    vector_push(arena, &own, sampling->is_system_wide ? "-S" : "-P");
    vector_push(arena, &own, sampling->point);
    for (size_t i = 0; i < run->processes.count && !sampling->is_system_wide; i++) {
        vector_push(arena, &own, "-t");
        vector_push(arena, &own, arena_printf(arena, "%d", run->processes.items[i]));
    }
    run->script =
        arena_printf(arena, "pmcstat -n %" PRIu64 " %s", sampling->period, text_list_join(arena, &own, " "));
    int64_t milliseconds = (run->duration + MILLISECOND - 1) / MILLISECOND;
    const char *const first[] = {
        "sh",
        "-c",
        embedded_find("run_pmcstat.sh")->bytes,
        "sh",
        run->mark,
        run->command ? run->command : "",
        milliseconds ? arena_printf(arena, "%" PRId64 ".%03" PRId64, milliseconds / 1000, milliseconds % 1000)
                     : "",
        arena_printf(arena, "%" PRIu64, sampling->period),
        arena_printf(arena, "%" PRIu64, sampling->depth)};
    text_list words = {0};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        vector_push(arena, &words, first[i]);
    vector_each(word, &own)
        vector_push(arena, &words, *word);
    return words;
}

const char *const *freebsd_command(struct freebsd_run *run)
{
    struct arena *arena = run->profile->arena;
    run->mark = arena_printf(arena, "tscript-%08x%08x", arc4random(), arc4random());
    text_list words = run->sampling->point ? pmcstat_command(run) : dtrace_command(run);
    vector_push(arena, &words, NULL);
    return words.items;
}

/* Takes what comes before the next mark, or all that is left. Returns whether there was a mark. */
static bool take_part(const struct freebsd_run *run, struct bundle_bytes *rest, struct bundle_bytes *part)
{
    const char *line = arena_printf(run->profile->arena, "%s\n", run->mark);
    const char *found = memmem(rest->bytes, rest->size, line, strlen(line));
    *part = (struct bundle_bytes){rest->bytes, found ? (size_t)(found - rest->bytes) : rest->size};
    size_t taken = part->size + (found ? strlen(line) : 0);
    *rest = (struct bundle_bytes){rest->bytes + taken, rest->size - taken};
    return found;
}

/* Shows the errors but for DTrace's routine notes. Returns whether one says that the command failed. */
static bool read_errors(const struct freebsd_run *run, struct bundle_bytes errors)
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

/* The number after `label` in the text, or 0. */
static uint64_t number_after(struct arena *arena, struct bundle_bytes text, const char *label)
{
    const char *found = strstr(arena_text(arena, text.bytes, text.size), label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

/* `rest` follows the errors. */
static bool read_pmcstat(const struct freebsd_run *run, int status, struct bundle_bytes rest,
                         bool *has_failed, struct problem *problem)
{
    struct profile *profile = run->profile;
    struct bundle_bytes ending;
    struct bundle_bytes statistics;
    if (!take_part(run, &rest, &ending) || !take_part(run, &rest, &statistics))
        return problem_set(problem, "the host sent no profile");
    if (status)
        return problem_set(
            problem, "pmcstat failed; it needs 'kldload hwpmc', an event that 'pmcstat -L' lists, and for "
                     "the whole system or another user's process root, which --remote-sudo gives");
    /* The graphs have the processor's own name for the event. */
    const char *event = profile->event;
    profile->event = NULL;
    struct import import = {.profile = profile, .name = "<pmcstat>", .problem = problem};
    if (!import_pmcstat_output(&import, rest.bytes, rest.size))
        return false;
    profile->event = event;
    /* They leave out a sample whose address has no name. */
    uint64_t taken = number_after(profile->arena, statistics, "#samples/total");
    if (taken > profile->samples)
        profile->shortfalls[SHORT_LOST] = taken - profile->samples;
    uint64_t failure = number_after(profile->arena, ending, "");
    if (failure)
        report_error("the command exited with status %" PRIu64, failure);
    *has_failed = failure;
    return true;
}

bool freebsd_read(const struct freebsd_run *run, int status, const struct buffer *output, bool *has_failed,
                  struct problem *problem)
{
    struct bundle_bytes rest = {output->bytes ? output->bytes : "", output->length};
    struct bundle_bytes printed;
    struct bundle_bytes errors;
    take_part(run, &rest, &printed);
    bool is_whole = take_part(run, &rest, &errors);
    file_write_descriptor(STDOUT_FILENO, printed.bytes, printed.size);
    *has_failed = read_errors(run, errors) || status != 0;
    if (!is_whole && status == NO_SUCH_PROGRAM)
        return problem_set(problem, "the host has no %s", run->sampling->point ? "pmcstat" : "dtrace");
    if (!is_whole)
        return problem_set(problem, "the host sent no profile");
    if (run->sampling->point)
        return read_pmcstat(run, status, rest, has_failed, problem);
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
