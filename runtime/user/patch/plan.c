#include "runtime/user/patch/plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/user/markers.h"
#include "runtime/user/patch/window.h"

/* Functions of the target at which the agent must be told something. */
static const struct hook {
    const char *function, *handler;
    uint64_t need; /* 0 is always */
    const char *otherwise;
} HOOKS[] = {
    {"_dl_debug_state", "agent_hook_loader", 0, "libraries that it loads are not probed"},
    {"sigaction", "agent_hook_sigaction", NEEDS_USER_MEMORY,
     "a bad read in a thread that blocks SIGSEGV resets its handler"},
    {"prctl", "agent_hook_prctl", NEEDS_THREAD_NAME, "execname() does not follow changes of name"},
};

static void add_marker(struct file_plan *plan, const struct marker *marker, const struct bundle_probe *probe)
{
    struct arena *arena = &plan->file->arena;
    if (!plan->sites.count || vector_last(&plan->sites).marker != marker)
        vector_push(arena, &plan->sites, (struct planned_site){.address = marker->address, .marker = marker});
    vector_push(arena, &vector_last(&plan->sites).handlers, probe->handler);
    vector_last(&plan->sites).operands |= probe->attachment.operands;

    bool is_listed = !marker->semaphore;
    vector_each(semaphore, &plan->semaphores)
        is_listed |= *semaphore == marker->semaphore;
    if (!is_listed)
        vector_push(arena, &plan->semaphores, marker->semaphore);
}

/* On the kernel runtimes markers become uprobes, and only a repair is planned here. */
static void add_markers(struct file_plan *plan, const struct bundle *bundle)
{
    struct arena *arena = &plan->file->arena;
    marker_match_list matches = markers_match(arena, plan->file, bundle);
    vector_each(match, &matches) {
        plan->matched[match->probe] = true;
        if (bundle->runtime == RUNTIME_USER)
            add_marker(plan, match->marker, &bundle->probes.items[match->probe]);
    }
    plan->has_markers = matches.count;
    if (plan->sites.count)
        vector_push(arena, &plan->notes,
                    arena_printf(arena, "%s: %zu marker sites", plan->name, plan->sites.count));

    struct problem problem;
    struct repair repair;
    if (!quirks_find_repair(plan->file, &matches, &repair, &problem)) {
        plan->refusal = arena_printf(arena, "%s: %s", plan->name, problem.text);
    } else if (repair.address) {
        vector_push(arena, &plan->sites, (struct planned_site){.address = repair.address, .repair = repair});
        vector_push(arena, &plan->notes, arena_printf(arena, "%s: %s", plan->name, repair.purpose));
    }
}

static int compare_sites(const void *left, const void *right)
{
    const struct planned_site *a = left;
    const struct planned_site *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return ((uintptr_t)a->marker > (uintptr_t)b->marker) - ((uintptr_t)a->marker < (uintptr_t)b->marker);
}

static struct function_flow *function_around(struct file_plan *plan, uint64_t address)
{
    vector_each(function, &plan->functions)
        if (address >= (*function)->frame.start && address < (*function)->frame.end)
            return *function;
    struct function_flow *function = flow_of_function(&plan->file->arena, plan->file, address);
    if (function)
        vector_push(&plan->file->arena, &plan->functions, function);
    return function;
}

static uint64_t find_island(struct file_plan *plan, uint64_t window, bool by_force)
{
    uint64_t low = window + SHORT_JUMP_LENGTH - SHORT_JUMP_REACH;
    uint64_t high = window + SHORT_JUMP_LENGTH + SHORT_JUMP_REACH;
    for (uint64_t address = low; address <= high; address++) {
        size_t known = plan->functions.count;
        struct function_flow *function = function_around(plan, address);
        if (!function)
            continue;
        if (plan->functions.count > known)
            flow_find_distant_entries(plan->file, &(flow_list){&function, 1, 1});
        uint64_t island = window_reserve_island(function, low, high, by_force);
        if (island)
            return island;
        address = function->frame.end - 1;
    }
    return 0;
}

static bool cover_with_hop(struct file_plan *plan, struct function_flow *function, struct instruction *site)
{
    if (!window_cover(function, site, SHORT_JUMP_LENGTH))
        return false;
    while (site->cover != COVER_START)
        site--;
    uint64_t island = find_island(plan, site->address, false);
    if (!island)
        island = find_island(plan, site->address, true);
    if (island) {
        vector_push(&plan->file->arena, &plan->hops, (struct hop){site->address, island});
        return true;
    }
    do
        site++->cover = COVER_NONE;
    while (site <= &vector_last(&function->instructions) && site->cover == COVER_INSIDE);
    return false;
}

/* Why the site cannot be patched, or NULL once it has a window. */
static const char *make_room(struct file_plan *plan, uint64_t address)
{
    struct function_flow *function = function_around(plan, address);
    struct instruction *instruction = function ? flow_instruction_at(function, address) : NULL;
    if (!instruction)
        return "the function around it has neither unwind information nor a symbol, or cannot be decoded";
    if (window_cover(function, instruction, JUMP_LENGTH) || cover_with_hop(plan, function, instruction))
        return NULL;
    return "the code around it leaves no safe place for a jump";
}

static void sort_sites(struct file_plan *plan)
{
    if (plan->sites.count)
        qsort(plan->sites.items, plan->sites.count, sizeof *plan->sites.items, compare_sites);
}

static void cover_markers(struct file_plan *plan)
{
    sort_sites(plan);
    vector_each(site, &plan->sites)
        function_around(plan, site->address);
    flow_find_distant_entries(plan->file, &plan->functions);
    vector_each(site, &plan->sites) {
        const char *obstacle = make_room(plan, site->address);
        if (obstacle && !plan->refusal)
            plan->refusal =
                arena_printf(&plan->file->arena,
                             "cannot patch %s%s at 0x%" PRIx64 " in %s: %s; --runtime=bpf can probe it",
                             site->marker ? "marker " : "", site->marker ? site->marker->name : "the repair",
                             site->address, plan->name, obstacle);
    }
}

/* Nothing jumps from afar into the first bytes of these functions, so the file need not be searched for them.
 */
static void add_hooks(struct file_plan *plan, const struct bundle *bundle)
{
    struct arena *arena = &plan->file->arena;
    for (const struct hook *hook = HOOKS; hook < HOOKS + COUNT_OF(HOOKS) && !plan->refusal; hook++) {
        uint64_t address =
            !hook->need || bundle->needs & hook->need ? elf_file_symbol(plan->file, hook->function) : 0;
        const char *obstacle = address ? make_room(plan, address) : NULL;
        if (obstacle) {
            vector_push(arena, &plan->warnings,
                        arena_printf(arena, "cannot hook %s in %s, so %s: %s", hook->function, plan->name,
                                     hook->otherwise, obstacle));
        } else if (address) {
            vector_push(arena, &plan->sites,
                        (struct planned_site){.address = address, .operands = 1 << 0 | 1 << 1});
            vector_push(arena, &vector_last(&plan->sites).handlers, hook->handler);
        }
    }
    sort_sites(plan);
}

struct file_plan *plan_file(struct elf_file *file, const char *name, const struct bundle *bundle)
{
    struct file_plan *plan = arena_new(&file->arena, struct file_plan);
    plan->file = file;
    plan->name = arena_text(&file->arena, name, strlen(name));
    plan->matched = arena_array(&file->arena, bool, bundle->probes.count);
    add_markers(plan, bundle);
    cover_markers(plan);
    add_hooks(plan, bundle);
    return plan;
}
