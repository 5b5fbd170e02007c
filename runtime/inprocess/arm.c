/* Changing one module's code and data, and putting them back. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/inprocess/space.h"

/* The most that may be taken from the far end of the space into which the main stack could grow. */
#define STACK_SHARE 16
#define LOWEST_ADDRESS (UINT64_C(1) << 16)

/* The nearest gap below the file, since the heap grows above a program. Failing that, the nearest above. */
static uint64_t find_room(const mapping_list *mappings, const struct loaded_module *module, uint64_t size)
{
    uint64_t best = 0;
    uint64_t gap = LOWEST_ADDRESS;
    vector_each(mapping, mappings) {
        if (strcmp(mapping->path, "[stack]") == 0) {
            if (!best && gap + size * STACK_SHARE <= mapping->start &&
                gap + size - module->low < TRAMPOLINE_REACH)
                best = gap;
        } else if (mapping->start >= gap + size) {
            uint64_t top = mapping->start < module->low + TRAMPOLINE_REACH ? mapping->start
                                                                           : module->low + TRAMPOLINE_REACH;
            bool fits_below = mapping->start <= module->low && module->high - (top - size) < TRAMPOLINE_REACH;
            if (fits_below || (!best && gap >= module->high && top >= gap + size))
                best = top - size;
        }
        gap = mapping->end > gap ? mapping->end : gap;
    }
    return best;
}

static uint64_t map_trampolines(const struct thread *thread, const struct loaded_module *module,
                                uint64_t size)
{
    enum {
        ATTEMPTS = 4 /* other threads map things too */
    };
    struct injection injection;
    if (!inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space)))
        return 0;
    int64_t result = -1;
    for (int i = 0; i < ATTEMPTS && result < 0; i++) {
        struct arena arena = {0};
        mapping_list mappings = tracee_mappings(&arena, thread->tid);
        uint64_t address = find_room(&mappings, module, size);
        arena_free(&arena);
        if (address)
            result = INJECT(&injection, SYS_mmap, address, size, PROT_READ | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0);
    }
    inject_end(&injection);
    return result < 0 ? 0 : (uint64_t)result;
}

/* A child that was forked as its parent mapped them may have something else there. */
static void unmap_trampolines(struct injection *injection, const struct loaded_module *module)
{
    const struct trampolines *trampolines = &module->trampolines;
    char start[64];
    size_t size = trampolines->code.size < sizeof start ? trampolines->code.size : sizeof start;
    if (trampolines->address && tracee_read(injection->memory, trampolines->address, start, size) &&
        memcmp(start, trampolines->code.bytes, size) == 0)
        INJECT(injection, SYS_munmap, trampolines->address, trampolines->size);
}

enum {
    PATCHES_AT_ONCE_BYTES = 4096
};

enum pass {
    PASS_CHECK,
    PASS_APPLY,
    PASS_UNDO,
};

/* Patches that lie close together take one read and one write. Returns whether each found what it expected.
 */
static bool run_pass(const struct space *space, const struct trampolines *trampolines, enum pass pass)
{
    const struct patch *end = trampolines->patches.items + trampolines->patches.count;
    bool all = true;
    for (const struct patch *first = trampolines->patches.items, *next; first < end; first = next) {
        uint8_t bytes[PATCHES_AT_ONCE_BYTES];
        for (next = first; next < end && next->address + next->size - first->address <= sizeof bytes;)
            next++;
        size_t size = next[-1].address + next[-1].size - first->address;
        if (!tracee_read(space->memory, first->address, bytes, size))
            return false;
        bool changed = false;
        for (const struct patch *patch = first; patch < next; patch++) {
            uint8_t *place = bytes + (patch->address - first->address);
            bool is_expected =
                memcmp(place, pass == PASS_UNDO ? patch->after : patch->before, patch->size) == 0;
            if (is_expected)
                memcpy(place, pass == PASS_UNDO ? patch->before : patch->after, patch->size);
            changed |= is_expected;
            all &= is_expected;
        }
        if (changed && pass != PASS_CHECK)
            all &= tracee_write(space->memory, first->address, bytes, size);
    }
    return all;
}

/* A semaphore is a counter, which other tracers may have raised too. */
void module_adjust_semaphores(const struct space *space, const struct loaded_module *module, int change)
{
    lttng_ust_switch(&module->plan->lttng, space->memory, module->bias, change > 0);
    vector_each(semaphore, &module->plan->semaphores) {
        uint16_t count;
        if (!tracee_read(space->memory, module->bias + *semaphore, &count, sizeof count) ||
            count + change < 0)
            continue;
        count = (uint16_t)(count + change);
        tracee_write(space->memory, module->bias + *semaphore, &count, sizeof count);
    }
}

static uint64_t move_inward(uint64_t address, void *trampolines)
{
    uint64_t counterpart = counterpart_of(&((const struct trampolines *)trampolines)->inward, address);
    return counterpart ? counterpart : address;
}

static bool build_in_place(const struct thread *thread, struct loaded_module *module)
{
    const struct space *space = thread->space;
    struct placement placement = {.agent = &space->agents->bundle->agent,
                                  .agent_address = space->agent,
                                  .needs = space->agents->bundle->needs,
                                  .alive = agent_liveness(space),
                                  .adapter = module->adapter,
                                  .hooks_running = space->process + HOOKS_RUNNING_OFFSET,
                                  .bias = module->bias,
                                  .address = module->low};
    struct patch_plan plan = {module->plan->file, module->plan->sites, module->plan->moves};
    /* The size does not depend on the address. */
    struct arena arena = {0};
    struct trampolines trial;
    bool ok = trampolines_build(&arena, &plan, &placement, &trial);
    arena_free(&arena);
    placement.address = ok ? map_trampolines(thread, module, trial.size) : 0;
    struct trampolines *trampolines = &module->trampolines;
    return placement.address && trampolines_build(&module->arena, &plan, &placement, trampolines) &&
           tracee_write(space->memory, trampolines->address, trampolines->code.bytes, trampolines->code.size);
}

static const char *give_up(const struct thread *thread, struct loaded_module *module, const char *obstacle)
{
    struct injection injection;
    if (inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space))) {
        unmap_trampolines(&injection, module);
        inject_end(&injection);
    }
    module->trampolines = (struct trampolines){0};
    return obstacle;
}

const char *module_arm(const struct thread *thread, struct loaded_module *module)
{
    const struct space *space = thread->space;
    /* Go keeps the addresses at which it has preempted its goroutines where they cannot be found. */
    if (space->is_pending && elf_file_section(module->plan->file, ".gopclntab", NULL))
        return "a Go program can be patched only as it starts; use -c, or --runtime=bpf";
    if (!build_in_place(thread, module))
        return give_up(thread, module, "there is no free address range near it");
    if (!run_pass(space, &module->trampolines, PASS_CHECK))
        return give_up(thread, module,
                       "its code in memory differs from the file; another tracer may have a probe there");
    /* The copies work without the patches, so this order is safe wherever the supervisor may die. */
    vector_each(other, &space->threads)
        if ((*other)->is_held)
            thread_move(*other, move_inward, &module->trampolines);
    run_pass(space, &module->trampolines, PASS_APPLY);
    return NULL;
}

void module_restore(const struct space *space, const struct loaded_module *module)
{
    if (module->trampolines.patches.count)
        run_pass(space, &module->trampolines, PASS_UNDO);
}

void module_unmap(struct injection *injection, const struct loaded_module *module)
{
    unmap_trampolines(injection, module);
    if (module->interpreter)
        adapter_unmap(injection, module);
}

void module_release(struct loaded_module *module)
{
    if (--module->references)
        return;
    if (module->interpreter)
        module_release(module->interpreter);
    arena_free(&module->arena);
    free(module);
}
