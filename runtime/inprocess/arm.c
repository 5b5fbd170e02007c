/* Changing one module's code and data, and putting them back. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/inprocess/relays.h"
#include "runtime/inprocess/space.h"
#include "support/system/page.h"

/* The most that may be taken from the far end of the space into which the main stack could grow. */
#define STACK_SHARE 16
#define LOWEST_ADDRESS (UINT64_C(1) << 16)

static const char GONE[] = "the process has gone";
static const char UNWRITABLE[] = "the kernel refuses to write to its code through /proc/PID/mem";

/* The nearest gap below the file, since the heap grows above a program. Failing that, the nearest above. */
static uint64_t find_room(const mapping_list *mappings, const struct loaded_module *module, uint64_t size,
                          uint64_t reach)
{
    uint64_t best = 0;
    uint64_t gap = LOWEST_ADDRESS;
    vector_each(mapping, mappings) {
        if (strcmp(mapping->path, "[stack]") == 0) {
            if (!best && gap + size * STACK_SHARE <= mapping->start && gap + size - module->low < reach)
                best = gap;
        } else if (mapping->start >= gap + size) {
            uint64_t top = mapping->start < module->low + reach ? mapping->start : module->low + reach;
            bool fits_below = mapping->start <= module->low && module->high - (top - size) < reach;
            if (fits_below || (!best && gap >= module->high && top >= gap + size))
                best = top - size;
        }
        gap = mapping->end > gap ? mapping->end : gap;
    }
    return best;
}

/* Returns the address, or minus the error, which is EEXIST if there is no room. */
static int64_t map_trampolines(struct injection *injection, const struct loaded_module *module, uint64_t size)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, injection->tid);
    uint64_t address = find_room(&mappings, module, size, TRAMPOLINE_REACH);
    address = address ? address : find_room(&mappings, module, size, TRAMPOLINE_RELAYED_REACH);
    arena_free(&arena);
    return address ? INJECT(injection, SYS_mmap, address, size, PROT_READ | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0)
                   : -EEXIST;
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
    relays_unmap(injection, trampolines);
}

enum {
    PATCHES_AT_ONCE_BYTES = 4096
};

enum pass {
    PASS_CHECK,
    PASS_APPLY,
    PASS_UNDO,
};

/* From the best to the worst */
enum outcome {
    OUTCOME_DONE,
    OUTCOME_DIFFERS, /* some bytes were not as expected, and were left alone */
    OUTCOME_UNREADABLE,
    OUTCOME_UNWRITABLE,
};

static enum outcome worse(enum outcome a, enum outcome b)
{
    return a > b ? a : b;
}

/* Patches that lie close together take one read and one write. Only undoing goes on after a failure. */
__attribute__((warn_unused_result)) static enum outcome
run_pass(const struct space *space, const struct trampolines *trampolines, enum pass pass)
{
    const struct patch *end = trampolines->patches.items + trampolines->patches.count;
    enum outcome outcome = OUTCOME_DONE;
    for (const struct patch *first = trampolines->patches.items, *next;
         first < end && (!outcome || pass == PASS_UNDO); first = next) {
        uint8_t bytes[PATCHES_AT_ONCE_BYTES];
        for (next = first; next < end && next->address + next->size - first->address <= sizeof bytes;)
            next++;
        size_t size = next[-1].address + next[-1].size - first->address;
        if (!tracee_read(space->memory, first->address, bytes, size)) {
            outcome = worse(outcome, OUTCOME_UNREADABLE);
            continue;
        }
        bool changed = false;
        for (const struct patch *patch = first; patch < next; patch++) {
            uint8_t *place = bytes + (patch->address - first->address);
            bool is_expected =
                memcmp(place, pass == PASS_UNDO ? patch->after : patch->before, patch->size) == 0;
            if (is_expected)
                memcpy(place, pass == PASS_UNDO ? patch->before : patch->after, patch->size);
            else
                outcome = worse(outcome, OUTCOME_DIFFERS);
            changed |= is_expected && memcmp(patch->before, patch->after, patch->size) != 0;
        }
        if (changed && pass != PASS_CHECK && !tracee_write(space->memory, first->address, bytes, size))
            outcome = OUTCOME_UNWRITABLE;
    }
    return outcome;
}

/* A semaphore is a counter, which other tracers may have raised too. */
void module_adjust_semaphores(struct space *space, const struct loaded_module *module, int change)
{
    vector_each(semaphore, &module->plan->semaphores) {
        uint16_t count;
        if (!tracee_read(space->memory, module->bias + *semaphore, &count, sizeof count) ||
            count + change < 0)
            continue;
        count = (uint16_t)(count + change);
        space_write(space, module->bias + *semaphore, &count, sizeof count);
    }
}

static uint64_t move_by(uint64_t address, void *counterparts)
{
    uint64_t counterpart = counterpart_of(counterparts, address);
    return counterpart ? counterpart : address;
}

static void move_held_threads(const struct space *space, counterpart_list *counterparts)
{
    vector_each(thread, &space->threads)
        if ((*thread)->is_held)
            thread_move(*thread, move_by, counterparts);
}

/* What to set aside before the trampolines are built. */
struct allowance {
    uint64_t size;
    bool may_need_relays;
};

/* Maps and fills the trampolines and their relays. Returns 0, or minus the error, and then nothing is mapped.
 */
static int64_t place_code(struct injection *injection, struct loaded_module *module,
                          const struct patch_plan *plan, struct placement placement,
                          struct allowance allowance)
{
    struct trampolines *trampolines = &module->trampolines;
    int64_t result = map_trampolines(injection, module, allowance.size);
    if (result < 0)
        return result;
    placement.address = (uint64_t)result;
    placement.is_trial = false;
    uint64_t end = placement.address + allowance.size;
    uint64_t span = (placement.address > module->high ? end : module->high) -
                    (placement.address < module->low ? placement.address : module->low);
    if (allowance.may_need_relays || span > TRAMPOLINE_REACH)
        placement.free = relays_find_room(&module->arena, injection->tid);
    if (!trampolines_build(&module->arena, plan, &placement, trampolines) ||
        trampolines->size > allowance.size)
        result = -ERANGE;
    else if (!tracee_write(injection->memory, trampolines->address, trampolines->code.bytes,
                           trampolines->code.size))
        result = -EIO;
    else
        result = relays_map(injection, trampolines);
    if (result < 0)
        *trampolines = (struct trampolines){0};
    if (trampolines->size < allowance.size)
        INJECT(injection, SYS_munmap, placement.address + trampolines->size,
               allowance.size - trampolines->size);
    return result;
}

/* A trial gives the size, but takes as long as the real thing. With many sites, a generous guess comes first.
 */
static bool place_by_guess(const struct thread *thread, struct loaded_module *module,
                           const struct patch_plan *plan, struct placement placement)
{
    enum {
        FEWEST_SITES = 1000,
        BYTES_PER_SITE = 1024,
        BYTES_PER_MOVE = 16,
    };
    uint64_t size = page_round_up(plan->sites.count * BYTES_PER_SITE + plan->moves.count * BYTES_PER_MOVE);
    struct injection injection;
    if (plan->sites.count < FEWEST_SITES || size > TRAMPOLINE_REACH / 8 ||
        !inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space)))
        return false;
    injection.program_maps_memory = true;
    int64_t result = place_code(&injection, module, plan, placement, (struct allowance){size, true});
    inject_end(&injection);
    return result >= 0;
}

static const char *explain_placing(struct arena *arena, int64_t error)
{
    switch (error) {
    case EEXIST:
        return "there is no free address range near it";
    case ERANGE:
        return "its code and data lie too far apart for trampolines to reach both";
    case EIO:
        return UNWRITABLE;
    default:
        return arena_printf(arena, "the process cannot map memory for trampolines: %s", strerror((int)error));
    }
}

/* Returns why it cannot, or NULL. */
static const char *build_in_place(const struct thread *thread, struct loaded_module *module)
{
    enum {
        ATTEMPTS = 4 /* other threads map things too */
    };
    const struct space *space = thread->space;
    struct placement placement = {.agent = &space->agents->bundle->agent,
                                  .agent_address = space->agent,
                                  .needs = space->agents->bundle->needs,
                                  .alive = agent_liveness(space),
                                  .adapter = module->adapter,
                                  .process = space->process,
                                  .bias = module->bias,
                                  .address = module->low,
                                  .is_trial = true};
    struct patch_plan plan = {module->plan->file, module->plan->sites, module->plan->moves};
    if (place_by_guess(thread, module, &plan, placement))
        return NULL;
    /* The size does not depend on the address. With no room for relays, the trial has a trap for each. */
    struct arena arena = {0};
    struct trampolines trial;
    struct injection injection;
    const char *obstacle = NULL;
    if (!trampolines_build(&arena, &plan, &placement, &trial)) {
        obstacle = "a site has an operand or an instruction that cannot be encoded in a trampoline";
    } else if (!inject_begin(&injection, thread->tid, space->memory, agent_stub(space))) {
        obstacle = injection.obstacle;
    } else {
        int64_t result = -EEXIST;
        injection.program_maps_memory = true;
        for (int i = 0; i < ATTEMPTS && result == -EEXIST; i++)
            result = place_code(&injection, module, &plan, placement,
                                (struct allowance){trial.size, trial.traps.count != 0});
        inject_end(&injection);
        obstacle = result < 0 ? explain_placing(&module->arena, -result) : NULL;
    }
    arena_free(&arena);
    return obstacle;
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

static const char *explain_pass(enum outcome outcome)
{
    if (outcome == OUTCOME_DIFFERS)
        return "its code in memory differs from the file; another tracer may have a probe there";
    return outcome == OUTCOME_UNREADABLE ? "part of its code is not mapped" : UNWRITABLE;
}

static const char *apply_patches(const struct thread *thread, struct loaded_module *module)
{
    const struct space *space = thread->space;
    struct trampolines *trampolines = &module->trampolines;
    enum outcome outcome = run_pass(space, trampolines, PASS_CHECK);
    if (outcome)
        return give_up(thread, module, explain_pass(outcome));
    /* The copies work without the patches, so this order is safe wherever the supervisor may die. */
    move_held_threads(space, &trampolines->inward);
    outcome = run_pass(space, trampolines, PASS_APPLY);
    if (!outcome)
        return NULL;
    /* A write can fail halfway, and so can the one that undoes it. What counts is the code that is left. */
    if (!module_restore(space, module) && run_pass(space, trampolines, PASS_CHECK))
        return explain_pass(outcome);
    move_held_threads(space, &trampolines->outward);
    return give_up(thread, module, explain_pass(outcome));
}

const char *module_arm(const struct thread *thread, struct loaded_module *module)
{
    const struct space *space = thread->space;
    /* Go keeps the addresses at which it has preempted its goroutines where they cannot be found. */
    if (space->is_pending && elf_file_is_go(module->plan->file))
        return "a Go program can be patched only as it starts; use -c, or --runtime=bpf";
    const char *obstacle = build_in_place(thread, module);
    obstacle = obstacle ? obstacle : apply_patches(thread, module);
    return obstacle && !tracee_exists(thread->tid) ? GONE : obstacle;
}

bool module_restore(const struct space *space, const struct loaded_module *module)
{
    return !module->trampolines.patches.count ||
           run_pass(space, &module->trampolines, PASS_UNDO) != OUTCOME_UNWRITABLE;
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
    if (module->use)
        module->use->modules--;
    if (module->interpreter)
        module_release(module->interpreter);
    arena_free(&module->arena);
    free(module);
}
