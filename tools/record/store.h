/* A user's named recordings, from `create` to `destroy`. They are files in a folder that only that user can
 * enter:
 *
 *   NAME.recording  what to record and where; docs/formats.md describes it
 *   NAME.tally      a struct tally, which the recorder keeps locked while it runs
 *   NAME.log        the recorder's standard error
 *   NAME.socket     where programs announce themselves
 *   NAME.control    where commands talk to the recorder
 *   NAME.requests   scripts' requests for a snapshot
 *   NAME.latest     the path of the latest snapshot
 *   NAME.*-memory   links to a flight recorder's memory
 *   saved/          the default folder of `save` and `load`
 *   current         the name that commands take by default */
#pragma once

#include <sys/types.h>

#include "tools/live/plan.h"
#include "tools/record/output/settings.h"

#define SETTINGS_SUFFIX ".recording"
#define CONTROL_SUFFIX ".control"
#define REQUESTS_SUFFIX ".requests"
#define LATEST_SUFFIX ".latest"

struct store {
    struct arena *arena;
    const char *folder;
    int descriptor; /* of the folder, which is locked while it is open */
};

struct recording {
    const char *name;
    const char *output; /* a flight recorder may have none */
    struct plan plan;
    struct output_settings settings;
};

/* Over all of a recording's runs. */
struct tally {
    uint64_t starts, is_running;
    uint64_t programs;
    uint64_t written, dumped, lost; /* the state dump is among the written */
    uint64_t failures;
    uint64_t snapshots;
    uint64_t requests, granted,
        merged; /* scripts asked so often, got so many snapshots, and so many requests joined another */
    uint64_t chunks, chunk_bytes; /* those that are archived, and the size of the current one's events */
    int64_t chunk_start;          /* in seconds since 1970 */
};

/* Waits until no other command of this user is at work. */
bool store_open(struct store *store, struct arena *arena, struct problem *problem);
void store_close(struct store *store);
const char *store_path(const struct store *store, const char *name, const char *suffix);
text_list store_names(const struct store *store);
bool store_check_name(const char *name, struct problem *problem);

/* A NULL name is the current recording's. */
bool store_load(const struct store *store, const char *name, struct recording *recording,
                struct problem *problem);
bool store_save(const struct store *store, const struct recording *recording, struct problem *problem);
void store_remove(const struct store *store, const char *name);
/* NULL if there is none. */
const char *store_current(const struct store *store);
bool store_make_current(const struct store *store, const char *name, struct problem *problem);

/* The recorder's pid, or 0 if it is not running. */
pid_t store_recorder(const struct store *store, const char *name);
struct tally store_tally(const struct store *store, const char *name);
/* The same in memory that is shared with the file. With `holds`, this process is the recorder from now on,
 * and must never open the file again. NULL on failure. */
struct tally *store_map_tally(const struct store *store, const char *name, bool holds,
                              struct problem *problem);

/* A file as an editor may have saved it. NULL on failure. */
char *store_read_text(struct arena *arena, const char *path, struct problem *problem);
/* Settings in any file. A saved one has a name in it, and may lack an output. */
bool store_read_settings(struct arena *arena, const char *path, struct recording *recording,
                         struct problem *problem);
bool store_write_settings(struct arena *arena, const char *path, const struct recording *recording,
                          struct problem *problem);
