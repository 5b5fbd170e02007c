/* A flight recorder's memory: for each domain, a ring in a file of /dev/shm that only its user can open. A
 * link in the store leads to it. It lasts from the first start to `destroy`, whatever becomes of the
 * recorder. */
#pragma once

#include "tools/record/store.h"
#include "trace/flight/ring.h"

uint64_t flight_memory_size(const struct recording *recording, enum domain domain);
/* Makes what the recording's events need and lack. It does nothing unless this is a flight recorder. */
bool flight_memory_prepare(const struct store *store, const struct recording *recording,
                           struct problem *problem);
/* False if the domain has none. The ring must be closed either way. */
bool flight_memory_open(const struct store *store, const char *name, enum domain domain,
                        struct flight_ring *ring);
void flight_memory_remove(const struct store *store, const char *name);

/* systemd empties a user's part of /dev/shm when they log out, and the recorder runs on. So it holds each
 * ring open, where the others can reach it through /proc, and at its end puts back a file that has gone.
 * `descriptor` starts at -1. */
void flight_memory_hold(const struct store *store, const char *name, enum domain domain, int *descriptor);
void flight_memory_let_go(const struct store *store, const char *name, enum domain domain, int *descriptor);
