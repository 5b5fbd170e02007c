/* Loads the controller's image, and gives its handlers their context. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/control/session.h"
#include "runtime/select/placement.h"
#include "runtime/tracee.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/page.h"

#define LOCK_PATIENCE (2 * SECOND)

static void emit(struct control_context *context, const struct record *record)
{
    struct session *session = context->owner;
    if (output_record(&session->output, (const uint64_t *)record, record->words) && !session->holds_locks)
        drain_flush(session);
}

/* The owner may be waiting for room in its ring. */
static bool wait_for_lock(struct control_context *context, uint64_t attempt)
{
    enum {
        SPINS = 1000
    };
    struct session *session = context->owner;
    if (attempt == 0)
        session->lock_deadline = clock_now() + LOCK_PATIENCE;
    if (attempt > SPINS && !drain_rings(session))
        sched_yield();
    return clock_now() < session->lock_deadline;
}

static bool read_kernel(struct control_context *context, void *into, uint64_t address, uint64_t size)
{
    struct session *session = context->owner;
    return session->backend->read_kernel && session->backend->read_kernel(session, into, address, size);
}

static bool call_module(struct control_context *context, void *call)
{
    struct session *session = context->owner;
    return session->backend->call_module && session->backend->call_module(session, call);
}

static bool read_user(struct control_context *context, void *into, uint64_t address, uint64_t size)
{
    int memory = tracee_open_memory((pid_t)context->subject->tid);
    bool ok = tracee_read(memory, address, into, size);
    file_close(&memory);
    return ok;
}

static const struct thread_placement *find_placement(struct control_context *context)
{
    static struct thread_placement placement;
    placement_read(context->subject ? (pid_t)context->subject->tid : getpid(), &placement);
    return &placement;
}

/* ISO C has no cast from data to code. */
void handlers_find(const struct session *session, const char *name, void *function)
{
    const struct bundle_symbol *symbol = image_symbol(&session->bundle->control, name);
    char *address = symbol ? session->image + symbol->offset : NULL;
    memcpy(function, (const void *)&address, sizeof address);
}

static void run_named(struct session *session, const char *name)
{
    handler_function *handler;
    handlers_find(session, name, (void *)&handler);
    if (handler)
        handler(&session->context->context);
}

/* Returns the place for the region, or NULL. `*image` is set as soon as there is something to unmap. */
static struct region_header *map_image(struct session *session, char **image, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    uint64_t distance = image_region_distance(&bundle->control);
    session->mapping_size = distance + bundle->region_size + REGION_SLACK;
    char *start =
        mmap(NULL, session->mapping_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
        problem_describe(problem, "cannot reserve %zu MiB for the script's data: %s; lower --memory",
                         session->mapping_size >> 20, strerror(errno));
        return NULL;
    }
    *image = start;
    if (mprotect(start, distance, PROT_READ | PROT_WRITE) == 0 &&
        mprotect(memcpy(start, bundle->control.code.bytes, bundle->control.code.size), distance,
                 PROT_READ | PROT_EXEC) == 0)
        return (struct region_header *)(start + distance);
    problem_describe(problem, "cannot load the script's code: %s", strerror(errno));
    return NULL;
}

static bool open_regions(struct session *session, struct problem *problem)
{
    struct region_header *header = map_image(session, &session->image, problem);
    if (!header)
        return false;
    session->region = (struct region){header, session->bundle->region_size, &header->worker_count};
    if (!session->backend->open(session, header, problem))
        return false;
    vector_push(&session->arena, &session->regions, &session->region);
    if (!bundle_is_split(session->bundle))
        return true;
    header = map_image(session, &session->programs_image, problem);
    if (!header || !session->backend->open_programs(session, header, problem))
        return false;
    vector_push(&session->arena, &session->regions, &session->programs.region);
    return true;
}

/* The controller's worker comes first, so it has the same offset in each region. */
static bool prepare_region(struct session *session, const struct region *region, struct problem *problem)
{
    struct region_header *header = region->header;
    header->pool_next = ROUND_UP(session->bundle->static_size, LOCK_BYTES);
    header->controller = getpid();
    header->controller_user = geteuid();
    header->page_shift = (uint32_t)__builtin_ctzll(page_size());
    session->context->context.worker = region_allocate(region, sizeof(struct worker));
    if (!(session->bundle->needs & NEEDS_TARGET_SET))
        return true;
    header->target_set = (uint32_t)region_allocate(region, PID_LIMIT / 8);
    return header->target_set ||
           problem_set(problem, "the script's memory has no room for target_set_pid(); raise --memory");
}

bool handlers_load(struct session *session, struct problem *problem)
{
    if (!open_regions(session, problem))
        return false;
    session->context = arena_alloc(&session->arena, CONTEXT_BYTES + session->bundle->control.scratch_size);
    *session->context = (struct control_context){
        .emit = emit,
        .wait = wait_for_lock,
        .read_kernel = read_kernel,
        .call_module = call_module,
        .owner = session,
        .read_user = read_user,
        .find_placement = find_placement,
        .programs_shift =
            session->programs_image ? (intptr_t)session->programs_image - (intptr_t)session->image : 0,
    };
    vector_each(region, &session->regions)
        if (!prepare_region(session, *region, problem))
            return false;
    if (!clocks_describe(session, problem))
        return false;
    run_named(session, "script_initialise");
    return true;
}

void handlers_unload(struct session *session)
{
    session->backend->close(session);
    if (session->image)
        munmap(session->image, session->mapping_size);
    if (session->programs_image)
        munmap(session->programs_image, session->mapping_size);
}

void handlers_run(struct session *session, const struct bundle_probe *probe)
{
    enum probe_kind kind = probe->attachment.kind;
    session->holds_locks = probe_traits(kind)->place == RUNS_BESIDE && session->bundle->lock_count;
    run_named(session, probe->handler);
    session->holds_locks = false;
    if (bundle_is_split(session->bundle))
        regions_share_stop(session);
    /* What `begin` prints is held back until the probes are armed, so that it can serve as a sign of that. */
    if (kind != PROBE_BEGIN && (kind != PROBE_PROCESS || session->epoch))
        drain_flush(session);
}

void handlers_run_for(struct session *session, const struct bundle_probe *probe,
                      const struct subject *subject)
{
    session->context->subject = subject;
    handlers_run(session, probe);
    session->context->subject = NULL;
}

void handlers_scatter(struct session *session)
{
    run_named(session, "script_scatter");
    if (bundle_is_split(session->bundle))
        run_named(session, SHARE_SYMBOL);
}

void handlers_merge(struct session *session, const struct region *region, offset_t worker, uint32_t side)
{
    merge_function *merge;
    handlers_find(session, region == &session->region ? "script_merge" : MERGE_PROGRAMS_SYMBOL,
                  (void *)&merge);
    if (merge)
        merge(&session->context->context, worker, side);
}
