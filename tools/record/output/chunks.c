#include "tools/record/output/chunks.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "trace/folders.h"

static const char PROGRAMS[] = "ust/pid";

static bool cannot_rotate(const char *output, struct problem *problem)
{
    return problem_set(problem, "cannot rotate the trace in '%s': %s", output, strerror(errno));
}

bool chunks_begin(struct arena *arena, const char *output, struct problem *problem)
{
    return make_folders(arena_printf(arena, "%s/" ARCHIVING_FOLDER "/%s", output, PROGRAMS)) ||
           cannot_rotate(output, problem);
}

/* A rotation that was cut short may have left a trace of the same name. */
bool chunks_move(struct arena *arena, const char *output, const char *trace)
{
    return rename(arena_printf(arena, "%s/%s", output, trace),
                  folder_unused(arena, arena_printf(arena, "%s/" ARCHIVING_FOLDER "/%s", output, trace))) ==
           0;
}

static text_list current_traces(struct arena *arena, const char *output)
{
    text_list traces = {0};
    text_list names = folder_entries(arena, output);
    vector_each(name, &names)
        if (fnmatch("kernel?(-+([0-9]))", *name, FNM_EXTMATCH) == 0)
            vector_push(arena, &traces, *name);
    names = folder_entries(arena, arena_printf(arena, "%s/%s", output, PROGRAMS));
    vector_each(name, &names)
        vector_push(arena, &traces, arena_printf(arena, "%s/%s", PROGRAMS, *name));
    return traces;
}

/* These calls remove only what is empty. */
static void prune(struct arena *arena, const char *folder)
{
    rmdir(arena_printf(arena, "%s/%s", folder, PROGRAMS));
    rmdir(arena_printf(arena, "%s/ust", folder));
}

static const char *date_of(struct arena *arena, time_t time)
{
    char date[32];
    strftime(date, sizeof date, "%Y%m%dT%H%M%S%z", localtime(&time));
    return arena_printf(arena, "%s", date);
}

bool chunks_finish(struct arena *arena, const char *output, const text_list *busy, struct tally *tally,
                   char name[CHUNK_NAME_BYTES], struct problem *problem)
{
    const char *draft = arena_printf(arena, "%s/" ARCHIVING_FOLDER, output);
    const char *archives = arena_printf(arena, "%s/archives", output);
    text_list traces = current_traces(arena, output);
    bool ok = true;
    *name = '\0';
    vector_each(trace, &traces)
        if (!text_list_has(busy, *trace) && !chunks_move(arena, output, *trace))
            ok = cannot_rotate(output, problem);
    if (!busy->count)
        prune(arena, output);
    prune(arena, draft);
    if (rmdir(draft) == 0)
        return ok;
    time_t now = time(NULL);
    snprintf(name, CHUNK_NAME_BYTES, "%s-%s-%" PRIu64,
             date_of(arena, tally->chunk_start ? tally->chunk_start : now), date_of(arena, now),
             tally->chunks);
    if (!make_folders(archives) || rename(draft, arena_printf(arena, "%s/%s", archives, name)) != 0)
        return cannot_rotate(output, problem);
    tally->chunks++;
    tally->chunk_start = now;
    return ok;
}
