/* The script hands its samples over in turns, four times a second. A window starts with the turn that is
 * under way, and ends with a whole one. So a client that asks again at once misses no sample, and gets none
 * twice. */
#include "tools/profile/serving/service.h"

#include <malloc.h>
#include <stdlib.h>

#include "support/system/clock.h"
#include "tools/profile/serving/window.h"

#define HALF_A_TURN (125 * MILLISECOND)

/* As Go's net/http/pprof has it. */
static const struct http_page PAGE = {.path = "/debug/pprof/profile",
                                      .content_type = "application/octet-stream",
                                      .most_waiting = 4,
                                      .parameter = "seconds",
                                      .usual_value = 30,
                                      .highest_value = 3600};

struct profile_service {
    struct tap tap;
    struct http_server *server;
    struct sampler *sampler;
    struct arena names;      /* the sampler's, until it next forgets them */
    struct arena *own_arena; /* which its profile had before */
    VECTOR(struct window *) windows;
    int64_t turn_start;
    bool has_new_turn;
};

static void add_to_windows(void *owner, const call_path *frames, uint64_t samples)
{
    const struct profile_service *service = owner;
    vector_each(window, &service->windows)
        window_add(*window, frames, samples);
}

static void forget_names(struct profile_service *service)
{
    sampler_forget(service->sampler);
    arena_free(&service->names);
    vector_each(window, &service->windows)
        window_forget_places(*window);
    malloc_trim(0);
}

/* Answers the clients whose time is up, or with `is_last` all, and drops those that have gone. */
static void close_windows(struct profile_service *service, bool is_last)
{
    size_t kept = 0;
    vector_each(each, &service->windows) {
        struct window *window = *each;
        bool is_awaited = http_is_awaited(service->server, window->request);
        int64_t due = window->start + window->request.value * SECOND - HALF_A_TURN;
        if (is_awaited && !is_last && service->turn_start < due) {
            service->windows.items[kept++] = window;
            continue;
        }
        if (is_awaited) {
            struct buffer content = {0};
            window_write(window, service->sampler->profile, service->turn_start, &content);
            http_answer(service->server, &window->request, 1, &content);
        }
        window_close(window);
    }
    service->windows.count = kept;
}

static void open_windows(struct profile_service *service)
{
    http_request_list requests = http_take_requests(service->server);
    /* Clients that come and go within a turn must not pile windows up. */
    if (requests.count)
        close_windows(service, false);
    vector_each(request, &requests)
        vector_push(NULL, &service->windows,
                    window_open(service->sampler->profile, *request, service->turn_start));
    free(requests.items);
}

static void on_armed(struct tap *tap, pid_t target)
{
    struct profile_service *service = (struct profile_service *)tap;
    service->sampler->tap.armed(&service->sampler->tap, target);
    service->turn_start = clock_now();
    http_note_turn(service->server);
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *values, uint64_t count)
{
    struct profile_service *service = (struct profile_service *)tap;
    enum sampler_record kind = sampler_record_kind(service->sampler, format);
    if (kind == RECORD_FORGETTING)
        forget_names(service);
    else if (kind != RECORD_STACK || service->windows.count)
        service->sampler->tap.record(&service->sampler->tap, format, values, count);
    if (kind == RECORD_TURN) {
        service->turn_start = clock_now();
        service->has_new_turn = true;
    }
    return true;
}

static bool on_drained(struct tap *tap, uint64_t missed)
{
    struct profile_service *service = (struct profile_service *)tap;
    struct sampler *sampler = service->sampler;
    sampler->tap.drained(&sampler->tap, missed);
    http_note_turn(service->server);
    if (service->has_new_turn) {
        sources_flush(&sampler->sources, sampler->profile);
        close_windows(service, false);
    }
    service->has_new_turn = false;
    open_windows(service);
    return true;
}

struct profile_service *profile_service_open(const char *address, struct sampler *sampler,
                                             struct problem *problem)
{
    struct http_server *server = http_open(address, &PAGE, problem);
    if (!server)
        return NULL;
    struct profile_service *service = arena_new(NULL, struct profile_service);
    *service =
        (struct profile_service){.tap = {.armed = on_armed, .record = on_record, .drained = on_drained},
                                 .server = server,
                                 .sampler = sampler,
                                 .own_arena = sampler->profile->arena};
    sampler->profile->arena = &service->names;
    sampler->sources.sink = (struct stack_sink){add_to_windows, service};
    return service;
}

struct tap *profile_service_tap(struct profile_service *service)
{
    return &service->tap;
}

void profile_service_close(struct profile_service *service)
{
    if (!service)
        return;
    http_note_end(service->server);
    open_windows(service);
    close_windows(service, true);
    http_close(service->server);
    profile_clear(service->sampler->profile);
    service->sampler->profile->arena = service->own_arena;
    arena_free(&service->names);
    free((void *)service->windows.items);
    free(service);
}
