/* A flight recorder's snapshots, each in a folder NAME-DATE-TIME-NUMBER. */
#pragma once

#include "tools/record/store.h"
#include "trace/flight/snapshot.h"

/* What is zero is taken from the recording's settings. */
struct snapshot_order {
    const char *folder, *name;
    struct snapshot_limits limits;
};

struct snapshot_result {
    const char *path; /* NULL if there was no event to write */
    struct snapshot_totals totals;
};

/* Writes what is in memory now. The folder appears only once it is complete. */
bool snapshots_write(const struct store *store, const struct recording *recording, struct tally *tally,
                     struct snapshot_order order, struct snapshot_result *result, struct problem *problem);
/* The folder of the latest one, or NULL. */
const char *snapshots_latest(const struct store *store, const char *name);
