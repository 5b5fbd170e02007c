/* The profile that one client has asked for. It has its own copy of all that it needs, so the sampler can
 * forget its names meanwhile, and its size is bounded. */
#pragma once

#include "support/http/server.h"
#include "tools/profile/profile.h"
#include "trace/number_map.h"

struct window {
    struct http_request request;
    int64_t start; /* monotonic */
    struct arena arena;
    struct profile profile;
    struct number_map copies; /* of the sampler's places, by their addresses */
    uint64_t frame_count;     /* in its distinct stacks */
    uint64_t shortfalls_before[SHORT_KINDS];
};

/* `whole` is the sampler's profile, which describes the samples and counts what they lack. */
struct window *window_open(const struct profile *whole, struct http_request request, int64_t start);
void window_add(struct window *window, const call_path *frames, uint64_t samples);
/* The sampler's places are about to be freed. */
void window_forget_places(struct window *window);
/* Appends it as pprof. */
void window_write(struct window *window, const struct profile *whole, int64_t end, struct buffer *out);
void window_close(struct window *window);
