/* Keeps LTTng's tracepoints linked to the events that the script wants: see
 * runtime/programs/lttng/interface.h.
 *
 * What is linked is read from the process each time. LTTng changes it too, and a fork copies it. */
#include <string.h>

#include "runtime/inprocess/space.h"
#include "runtime/programs/lttng/interface.h"

/* The work on one file's providers. */
struct linking {
    const struct thread *thread;
    const struct loaded_module *module;
    const struct region *region; /* NULL takes all links out */
    struct arena *arena;
    mapping_list mappings; /* once they are needed */
    uint64_t work, links;  /* in the adapter */
    bool has_left[LTTNG_MOST_EVENTS];
    VECTOR(struct link_order) orders;
};

static bool has_events(const struct loaded_module *module)
{
    return module->adapter && module->plan->lttng.events.count;
}

static uint64_t adapter_symbol(const struct loaded_module *module, const char *name)
{
    return module->adapter + elf_file_symbol(module->plan->adapter->file, name);
}

static bool is_relocated(struct linking *linking, const struct loaded_module *module)
{
    if (!linking->mappings.count)
        linking->mappings = mappings_read(linking->arena, linking->thread->tid);
    return module_is_relocated(module, &linking->mappings);
}

/* A build runs the same programs again and again, and the region is never given back. So equal facts of equal
 * events are published once. 0 if the region is full. */
static offset_t publish(struct agents *agents, const struct region *region, const struct wanted_event *wanted)
{
    struct buffer notice = {0};
    struct codec codec = {.output = &notice};
    code_number(&codec, &(uint64_t){0});
    provided_event_code(&codec, (struct provided_event *)&wanted->described->event);
    struct buffer key = {0};
    for (size_t i = 0; i < notice.length + wanted->facts.size; i++)
        buffer_printf(
            &key, "%02x",
            (uint8_t)(i < notice.length ? notice.bytes[i] : wanted->facts.bytes[i - notice.length]));
    const offset_t *known = map_get(&agents->published, key.bytes);
    offset_t facts = known ? *known : region_allocate(region, wanted->facts.size);
    if (!known && facts) {
        memcpy(region_place(region, facts), wanted->facts.bytes, wanted->facts.size);
        memcpy(notice.bytes, &facts, sizeof facts);
        facts = region_add_notice(region, notice.bytes, notice.length) ? facts : 0;
        map_put(&agents->arena, &agents->published, buffer_finish(&key, &agents->arena),
                arena_copy(&agents->arena, &facts, sizeof facts));
    }
    buffer_free(&key);
    buffer_free(&notice);
    return facts;
}

/* The facts that the tracepoint is linked to by this adapter, or 0. */
static uint64_t linked_facts(const struct linking *linking, uint64_t address)
{
    int memory = linking->thread->space->memory;
    struct ust_tracepoint tracepoint = {0};
    uint64_t facts = 0;
    tracee_read(memory, address, &tracepoint, sizeof tracepoint);
    uint64_t number = (tracepoint.listeners - linking->links) / sizeof(struct link);
    if (number < LTTNG_MOST_LINKS && tracepoint.state)
        tracee_read(memory, linking->links + number * sizeof(struct link) + offsetof(struct link, facts),
                    &facts, sizeof facts);
    return facts;
}

static bool is_in_module(const struct space *space, uint64_t address)
{
    vector_each(module, &space->modules)
        if (address >= (*module)->low && address < (*module)->high)
            return true;
    return false;
}

static void review_site(struct linking *linking, const struct loaded_module *owner,
                        const struct tracepoint_site *site, struct wanted_event *wanted)
{
    struct space *space = linking->thread->space;
    const struct loaded_module *module = linking->module;
    uint64_t tracepoint = 0;
    /* LTTng does not call a provider that was compiled for other arguments either. */
    if (strcmp(site->signature, wanted->described->signature) != 0 ||
        !tracee_read(space->memory, owner->bias + site->pointer, &tracepoint, sizeof tracepoint) ||
        !is_in_module(space, tracepoint))
        return;
    bool is_wanted = linking->region && !linking->has_left[wanted->described->provider];
    if (is_wanted && !wanted->published &&
        !(wanted->published = publish(space->agents, linking->region, wanted)))
        space_note_trouble(space, "cannot switch LTTng's tracepoints on", "the script's memory is full");
    struct link_order order = {tracepoint, module->bias + wanted->described->callback,
                               module->adapter + wanted->stub, is_wanted ? wanted->published : 0};
    if (linked_facts(linking, tracepoint) != order.facts && is_relocated(linking, owner) &&
        is_relocated(linking, module))
        vector_push(linking->arena, &linking->orders, order);
}

static void give_orders(const struct linking *linking)
{
    const struct thread *thread = linking->thread;
    struct space *space = thread->space;
    struct injection injection;
    if (linking->region)
        mapping_catch_up(thread);
    if (!inject_begin(&injection, thread->tid, space->memory, agent_stub(space))) {
        space_note_trouble(space, "cannot switch LTTng's tracepoints", injection.obstacle);
        return;
    }
    for (size_t done = 0; done < linking->orders.count; done += LTTNG_MOST_ORDERS) {
        uint64_t count = linking->orders.count - done < LTTNG_MOST_ORDERS ? linking->orders.count - done
                                                                          : LTTNG_MOST_ORDERS;
        uint64_t refused = 0;
        space_write(space, linking->work + offsetof(struct link_work, orders), linking->orders.items + done,
                    count * sizeof *linking->orders.items);
        space_write(space, linking->work + offsetof(struct link_work, count), &count, sizeof count);
        inject_function(&injection, adapter_symbol(linking->module, "adapter_wake"));
        tracee_read(space->memory, linking->work + offsetof(struct link_work, refused), &refused,
                    sizeof refused);
        if (refused)
            space_note_trouble(space, "cannot switch on all of LTTng's tracepoints",
                               "there are too many, or too many of LTTng's own sessions use one");
    }
    inject_end(&injection);
}

/* `taken` has the names of the events that earlier files provide. */
static void review_module(struct linking *linking, struct map *taken)
{
    const struct space *space = linking->thread->space;
    const struct loaded_module *module = linking->module;
    struct map events = {0};
    linking->work = adapter_symbol(module, "lttng_work");
    linking->links = adapter_symbol(module, "lttng_links");
    tracee_read(space->memory, linking->work + offsetof(struct link_work, has_left), linking->has_left,
                sizeof linking->has_left);
    vector_each(wanted, &module->plan->lttng.events) {
        if (map_get(taken, wanted->name))
            continue;
        map_put(linking->arena, &events, wanted->name, wanted);
        if (!linking->has_left[wanted->described->provider])
            map_put(linking->arena, taken, wanted->name, wanted);
    }
    vector_each(owner, &space->modules) {
        if (!(*owner)->plan)
            continue;
        vector_each(site, &(*owner)->plan->lttng.sites) {
            struct wanted_event *wanted = map_get(&events, site->name);
            if (wanted)
                review_site(linking, *owner, site, wanted);
        }
    }
    if (linking->orders.count)
        give_orders(linking);
}

void tracepoints_link(const struct thread *thread, const struct region *region)
{
    struct arena arena = {0};
    struct map taken = {0};
    vector_each(module, &thread->space->modules)
        if (has_events(*module))
            review_module(
                &(struct linking){.thread = thread, .module = *module, .region = region, .arena = &arena},
                &taken);
    arena_free(&arena);
}

void tracepoints_unlink(const struct thread *thread)
{
    tracepoints_link(thread, NULL);
}

/* LTTng's entry for a provider starts with the address of its description. After it has dropped one, it waits
 * for the threads that are in a listener, and only then can the provider's file be unloaded. */
void tracepoints_note_provider(const struct thread *thread, uint64_t address, bool leaves)
{
    struct space *space = thread->space;
    if (leaves && !tracee_read(space->memory, address, &address, sizeof address))
        return;
    vector_each(item, &space->modules) {
        const struct loaded_module *module = *item;
        for (size_t i = 0;
             has_events(module) && i < module->plan->lttng.providers.count && i < LTTNG_MOST_EVENTS; i++)
            if (module->bias + module->plan->lttng.providers.items[i] == address)
                space_write(space,
                            adapter_symbol(module, "lttng_work") + offsetof(struct link_work, has_left) + i,
                            &leaves, sizeof leaves);
    }
}
