/* A user's named recordings, from `create` to `destroy`. They are files in a folder that only that user can
 * enter:
 *
 *   NAME.recording  what to record and where; docs/formats.md describes it
 *   NAME.tally      a struct tally, which the recorder keeps locked while it runs
 *   NAME.log        the recorder's standard error
 *   NAME.socket     where programs announce themselves
 *   NAME.control    where commands tell the recorder of new settings
 *   current         the name that commands take by default */
#pragma once

#include <sys/types.h>

#include "tools/live/plan.h"

#define CONTROL_SUFFIX ".control"

struct store {
    struct arena *arena;
    const char *folder;
    int descriptor; /* of the folder, which is locked while it is open */
};

struct recording {
    const char *name, *output;
    struct plan plan;
};

/* Over all of a recording's runs. */
struct tally {
    uint64_t starts, is_running;
    uint64_t programs;
    uint64_t written, dumped, lost; /* the state dump is among the written */
    uint64_t failures;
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
bool store_make_current(const struct store *store, const char *name, struct problem *problem);

/* The recorder's pid, or 0 if it is not running. */
pid_t store_recorder(const struct store *store, const char *name);
struct tally store_tally(const struct store *store, const char *name);
