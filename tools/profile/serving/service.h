/* profile --listen: samples all the time, and gives each client of /debug/pprof/profile those of the seconds
 * that it asks for. Samples that nobody has asked for are dropped. */
#pragma once

#include "tools/profile/sampler/sampler.h"

struct profile_service;

/* Comes after sampler_listen(). From then on the sampler's profile gets no stacks, and has another arena.
 * NULL on failure. */
struct profile_service *profile_service_open(const char *address, struct sampler *sampler,
                                             struct problem *problem);
/* To run the bundle with, in place of the sampler's. */
struct tap *profile_service_tap(struct profile_service *service);
/* Comes after sampler_finish(). Clients that still wait get the samples so far. `service` may be NULL. */
void profile_service_close(struct profile_service *service);
