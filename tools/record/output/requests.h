/* Scripts' requests for snapshots, on their way to a flight recorder.
 *
 * The library's snapshot() prints a record, which a tap here takes out of the script's output. Those that
 * wait are merged into one, in a file that the recorder keeps while it runs. So any number of them take no
 * more room than one, and nobody waits for the recorder. A signal tells it to look. */
#pragma once

#include <signal.h>

#include "tools/record/store.h"

#define REQUEST_SIGNAL SIGUSR1

struct snapshot_request {
    uint64_t count; /* so many are merged in it */
    int64_t since;  /* monotonic: the earliest that any of them wants */
    char name[136]; /* the first one's, or empty */
};

/* A tap for any run. It passes the other records on. */
struct requester {
    struct tap tap;
    const char *store_folder, *recording; /* the one that is meant where the script names none, or NULL */
    uint32_t format;
    char pending_recording[72];
    struct snapshot_request pending;
    bool has_warned;
};

/* False if the script asks for no snapshot. A NULL `recording` is the current one. */
bool requester_init(struct requester *requester, struct arena *arena, const struct bundle *bundle,
                    const char *recording);
/* For the requests of `end` probes, which come after the run's last pass. */
void requester_finish(struct requester *requester);

/* The recorder's side. This makes the file, and returns a descriptor or -1. */
int requests_open(const struct store *store, const char *name);
/* Merges what waits there into `request`. */
void requests_take(int descriptor, struct snapshot_request *request);
/* What has become of all so far, in words. */
const char *requests_describe(struct arena *arena, const struct tally *tally);
