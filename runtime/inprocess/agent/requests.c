/* Asking the supervisor, which abi/inprocess/agent.h explains. */
#include "runtime/inprocess/agent/agent.h"

enum {
    /* Any target can write over the doorbell, so a request that is not answered rings again. */
    SPINS_PER_RING = 1 << 18,
    RINGS_FOR_BLOCK = 256,
};

static void ring_doorbell(uint32_t *reason)
{
    STORE_RELEASE(*reason, true);
    FETCH_AND_ADD(region_header()->doorbell, 1);
}

static void wake_supervisor(struct agent_process *process)
{
    process->loader_stage = LOADER_SIGNALLING;
    system_call(CALL_tkill, (uint64_t)system_call(CALL_gettid, 0, 0, 0, 0), LOADER_SIGNAL, 0, 0);
    process->loader_stage = LOADER_RUNNING;
}

int64_t agent_ask_while(struct context *context, enum request_kind kind, const uint64_t *arguments,
                        const uint64_t *watched, uint64_t value)
{
    struct agent_request *request = &thread_of(context)->request;
    for (size_t i = 0; i < sizeof request->arguments / sizeof *request->arguments; i++)
        request->arguments[i] = arguments[i];
    STORE_RELEASE(request->serial, request->serial + 1);
    STORE_RELEASE(request->kind, kind);
    if (kind == REQUEST_MODULES && process_of(context)->loader_stage == LOADER_MAPPING)
        wake_supervisor(process_of(context));
    int64_t result = 0;
    for (uint64_t spins = 0; supervisor_is_alive(context); spins++) {
        if (spins % SPINS_PER_RING == 0)
            ring_doorbell(&worker_of(context)->wants_supervisor);
        bool is_answered = LOAD_ACQUIRE(request->answered) == request->serial;
        if (is_answered || (watched && LOAD_ACQUIRE(*watched) != value)) {
            result = is_answered ? request->result : true;
            break;
        }
        cpu_pause();
    }
    STORE_RELEASE(request->kind, REQUEST_NONE);
    return result;
}

COLD bool agent_map_more(struct context *context)
{
    return AGENT_ASK(context, REQUEST_MEMORY, false);
}

/* Once the supervisor has gone, time goes on from its last answer, so that a handler's delay ends. */
COLD int64_t agent_ask_time(struct context *context, uint64_t clock)
{
    enum {
        STEP = 1000
    };
    struct agent_process *process = process_of(context);
    bool is_wall = clock == CLOCK_WALL;
    int64_t time = AGENT_ASK(context, REQUEST_TIME, is_wall);
    if (!time)
        time = FETCH_AND_ADD(*(is_wall ? &process->told_wall_time : &process->told_steady_time), STEP);
    return is_wall ? time : time + process->clock_lead;
}

HOT bool platform_catch_up(void)
{
    struct context *context = cpu_thread_block(AGENT_SELF);
    return LIKELY(LOAD_ACQUIRE(region_header()->pool_next) <= process_of(context)->mapped) ||
           agent_map_more(context);
}

static const struct borrower *find_borrower(const struct agent_process *process)
{
    const struct borrower *list = (const struct borrower *)((const char *)process + BORROWERS_OFFSET);
    uint64_t key = borrower_key(cpu_thread_pointer());
    for (uint64_t place = borrower_home(key), end = place + AGENT_BORROWERS; place < end; place++) {
        uint64_t other = LOAD_ACQUIRE(list[place % AGENT_BORROWERS].key);
        if (other == key)
            return &list[place % AGENT_BORROWERS];
        if (other == BORROWER_NEVER_USED)
            break;
    }
    return NULL;
}

uint64_t agent_find_block(struct agent_process *process)
{
    const struct borrower *borrower = NULL;
    for (uint64_t spins = 0;; spins++) {
        if (!supervisor_is_alive(&process->spare.context))
            return 0;
        if (!process->may_borrow || (borrower = find_borrower(process)))
            break;
        if (spins == (uint64_t)RINGS_FOR_BLOCK * SPINS_PER_RING)
            STORE_UNORDERED(process->has_strangers, true);
        if (LOAD_UNORDERED(process->has_strangers))
            break;
        if (spins % SPINS_PER_RING == 0) {
            STORE_RELEASE(process->seeks_block, true);
            ring_doorbell(&region_header()->seeks_block);
        }
        cpu_pause();
    }
    if (borrower && borrower->block)
        return borrower->block;
    FETCH_AND_ADD(region_header()->losses[LOSS_NO_BLOCK], 1);
    return 0;
}
