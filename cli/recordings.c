#include "cli/recordings.h"

#include "cli/common.h"
#include "cli/remote.h"

struct store cli_open_store(struct arena *arena)
{
    struct store store;
    struct problem problem;
    cli_require(store_open(&store, arena, &problem), &problem);
    return store;
}

struct recording cli_load_recording(const struct store *store, const char *name)
{
    struct recording recording;
    struct problem problem;
    cli_require(store_load(store, name, &recording, &problem), &problem);
    return recording;
}

const char *cli_find_trace(struct arena *arena, const char *word)
{
    struct problem problem;
    const char *path = recordings_find_trace(arena, word, &problem);
    cli_require(path, &problem);
    return path;
}

void cli_require_kernel_events(const struct options *options)
{
    remote_require_kernel(options, "kernel events cannot be recorded");
}
