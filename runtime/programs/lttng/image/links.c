/* Links LTTng's tracepoints to their providers, as interface.h describes. LTTng may change a tracepoint at
 * any time, and this may run wherever a thread has been stopped, so it takes no lock and only swaps pointers.
 */
#include "runtime/programs/image/adapter.h"
#include "runtime/programs/lttng/interface.h"

enum {
    NOTIFIER_EVENT = 1, /* the type that needs no session and no channel */
    FILTER_REJECTS = 1,
    INDEX_SLOTS = 2 * LTTNG_MOST_LINKS,
};

/* The supervisor tells the adapter of one file from that of another by this. */
uint64_t adapter_imports;
struct link_work lttng_work;
struct link lttng_links[LTTNG_MOST_LINKS];
static uint16_t link_count;
static uint16_t link_index[INDEX_SLOTS]; /* a hash table of their numbers plus one, by tracepoint */

#define STUB_NAMED(number)                                                                            \
    __attribute__((used, aligned(LTTNG_STUB_BYTES))) static int stub_##number(struct link *link,      \
                                                                              const uint64_t *values) \
    {                                                                                                 \
        STAP_PROBE2(lttng, stub, values, link);                                                       \
        return FILTER_REJECTS;                                                                        \
    }
#define STUB(number) STUB_NAMED(number)
#define STUBS_4 STUB(__COUNTER__) STUB(__COUNTER__) STUB(__COUNTER__) STUB(__COUNTER__)
#define STUBS_16 STUBS_4 STUBS_4 STUBS_4 STUBS_4
#define STUBS_64 STUBS_16 STUBS_16 STUBS_16 STUBS_16
#define STUBS_256 STUBS_64 STUBS_64 STUBS_64 STUBS_64
#define STUBS_1024 STUBS_256 STUBS_256 STUBS_256 STUBS_256

STUBS_1024
_Static_assert(__COUNTER__ == LTTNG_MOST_EVENTS, "each event has a stub");

static bool is_own(const struct link *link, uint64_t list)
{
    return list - (uint64_t)link->lists < sizeof link->lists;
}

static void detach(struct link *link)
{
    struct ust_tracepoint *tracepoint = (struct ust_tracepoint *)link->tracepoint;
    uint64_t list = LOAD_ACQUIRE(tracepoint->listeners);
    if (!is_own(link, list))
        return;
    if (!link->others)
        STORE_RELEASE(tracepoint->state, false);
    if (COMPARE_AND_SWAP(tracepoint->listeners, list, link->others) != list &&
        LOAD_ACQUIRE(tracepoint->listeners))
        STORE_RELEASE(tracepoint->state, true);
}

/* As many as any machine passes in registers. Further arguments stay on the stack, and floats where they are.
 */
#define PARAMETERS \
    struct link *link, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g
typedef void listener_function(PARAMETERS);

static bool attach(struct link *link, listener_function *listener)
{
    struct ust_tracepoint *tracepoint = (struct ust_tracepoint *)link->tracepoint;
    for (uint64_t seen; !is_own(link, seen = LOAD_ACQUIRE(tracepoint->listeners));) {
        const volatile struct ust_listener *others = (const volatile struct ust_listener *)seen;
        struct ust_listener *list = link->lists[++link->turn % 2];
        size_t count = 0;
        list[0] = (struct ust_listener){(uint64_t)listener, (uint64_t)link};
        for (; others && others[count].function; count++) {
            if (count == LTTNG_MOST_LISTENERS)
                return false;
            list[1 + count] = (struct ust_listener){others[count].function, others[count].data};
        }
        list[1 + count].function = 0;
        link->others = seen;
        COMPARE_AND_SWAP(tracepoint->listeners, seen, (uint64_t)list);
    }
    STORE_RELEASE(tracepoint->state, true);
    return true;
}

static bool is_run_alive(void)
{
    return LOAD_ACQUIRE(*adapter_liveness) & AGENT_ALIVE_MASK;
}

/* Another run may have begun while this thread was held, and have found the link still in place. */
__attribute__((noinline)) static void leave(struct link *link, listener_function *listener)
{
    detach(link);
    if (is_run_alive())
        attach(link, listener);
}

/* Once the run is over, nobody would notice that the provider is unloaded, so it is not called. */
static void listen(PARAMETERS)
{
    if (__builtin_expect(is_run_alive(), true)) __attribute__
        ((musttail)) return ((listener_function *)link->callback)(link, a, b, c, d, e, f, g);
    leave(link, listen);
}

/* NULL if there is no room for another. */
static struct link *link_for(uint64_t tracepoint)
{
    uint64_t slot = tracepoint / sizeof(uint64_t) % INDEX_SLOTS;
    while (link_index[slot] && lttng_links[link_index[slot] - 1].tracepoint != tracepoint)
        slot = (slot + 1) % INDEX_SLOTS;
    if (!link_index[slot] && link_count == LTTNG_MOST_LINKS)
        return NULL;
    if (!link_index[slot])
        link_index[slot] = ++link_count;
    struct link *link = &lttng_links[link_index[slot] - 1];
    link->tracepoint = tracepoint;
    return link;
}

static bool carry_out(const struct link_order *order)
{
    struct link *link = link_for(order->tracepoint);
    if (!link)
        return false;
    if (!order->facts) {
        detach(link);
        return true;
    }
    link->event.size = sizeof link->event;
    link->event.type = NOTIFIER_EVENT;
    link->event.is_enabled = link->event.has_filter = true;
    link->event.filter = order->stub;
    link->callback = order->callback;
    link->facts = order->facts;
    adapter_is_resident = true;
    return attach(link, listen);
}

__attribute__((used)) void adapter_wake(void)
{
    lttng_work.refused = 0;
    for (uint64_t i = 0; i < lttng_work.count; i++)
        lttng_work.refused += !carry_out(&lttng_work.orders[i]);
    lttng_work.count = 0;
}
