#include "tools/record/output/snapshots.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "arch/order.h"
#include "support/system/file.h"
#include "tools/record/output/memory.h"
#include "trace/folders.h"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static bool write_draft(const struct store *store, const char *name, struct snapshot_limits limits,
                        const char *draft, struct snapshot_totals *totals, struct problem *problem)
{
    struct flight_ring rings[DOMAINS];
    size_t count = 0;
    for (enum domain domain = DOMAIN_KERNEL; domain <= DOMAIN_USER; domain++) {
        if (flight_memory_open(store, name, domain, &rings[count]))
            count++;
        else
            flight_ring_close(&rings[count]);
    }
    bool ok = flight_snapshot(rings, count, limits, draft, totals, problem);
    while (count)
        flight_ring_close(&rings[--count]);
    return ok;
}

/* NULL on failure. */
static const char *publish(struct arena *arena, const char *draft, struct snapshot_order order,
                           struct tally *tally)
{
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&now));
    const char *path = folder_unused(arena, arena_printf(arena, "%s/%s-%s-%" PRIu64, order.folder, order.name,
                                                         date, FETCH_AND_ADD(tally->snapshots, 1)));
    return rename(draft, path) == 0 ? path : NULL;
}

static void note_latest(const struct store *store, const char *name, const char *path)
{
    file_replace_privately(store_path(store, name, LATEST_SUFFIX), path, strlen(path));
}

const char *snapshots_latest(const struct store *store, const char *name)
{
    return file_read_text(store->arena, store_path(store, name, LATEST_SUFFIX));
}

bool snapshots_write(const struct store *store, const struct recording *recording, struct tally *tally,
                     struct snapshot_order order, struct snapshot_result *result, struct problem *problem)
{
    enum {
        OPEN_FOLDERS = 8
    };
    const struct flight_settings *flight = &recording->settings.flight;
    *result = (struct snapshot_result){0};
    order.folder = order.folder ? order.folder : recording->output;
    order.name = order.name ? order.name : flight->name ? flight->name : DEFAULT_SNAPSHOT_NAME;
    order.limits.size = order.limits.size ? order.limits.size : flight->max_size;
    if (!order.folder)
        return problem_set(problem,
                           "%s has no folder for snapshots; name one, or give one to 'snapshot add-output'",
                           recording->name);
    char *draft = arena_printf(store->arena, "%s/.snapshot-XXXXXX", order.folder);
    bool has_draft = make_folders(order.folder) && mkdtemp(draft);
    bool ok = has_draft && write_draft(store, recording->name, order.limits, draft, &result->totals, problem);
    if (!has_draft ||
        (ok && result->totals.events && !(result->path = publish(store->arena, draft, order, tally))))
        ok = problem_set(problem, "cannot write a snapshot to '%s': %s", order.folder, strerror(errno));
    if (result->path)
        note_latest(store, recording->name, result->path);
    else if (has_draft)
        nftw(draft, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    return ok;
}
