#include "runtime/inprocess/planning/plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/inprocess/planning/callee_sites.h"
#include "runtime/inprocess/planning/hook_sites.h"
#include "runtime/markers.h"
#include "support/system/file.h"

struct planned_site *plan_add_site(struct file_plan *plan, uint64_t address)
{
    vector_push(&plan->file->arena, &plan->sites,
                (struct planned_site){.address = address, .order = plan->sites.count});
    return &vector_last(&plan->sites);
}

static void add_semaphore(struct file_plan *plan, uint64_t address)
{
    vector_each(semaphore, &plan->semaphores)
        if (*semaphore == address)
            return;
    if (address)
        vector_push(&plan->file->arena, &plan->semaphores, address);
}

static void add_marker(struct file_plan *plan, const struct marker *marker, const struct bundle_probe *probe)
{
    if (!plan->sites.count || vector_last(&plan->sites).marker != marker)
        plan_add_site(plan, marker->address)->may_fail = true;
    struct planned_site *site = &vector_last(&plan->sites);
    site->marker = marker;
    site->operands |= probe->attachment.operands;
    site->may_fail &= probe->from_wildcard != 0;
    vector_push(&plan->file->arena, &site->handlers, probe->handler);
    add_semaphore(plan, marker->semaphore);
}

static struct file_plan *plan_new(struct elf_file *file, const char *name)
{
    struct file_plan *plan = arena_new(&file->arena, struct file_plan);
    *plan = (struct file_plan){
        .file = file, .name = arena_text(&file->arena, name, strlen(name)), .adapter_file = -1};
    plan->use = arena_new(&file->arena, struct plan_use);
    plan->use->handle = -1;
    return plan;
}

/* A thread that comes to such a site waits until the supervisor has looked at its process. */
static void add_call_for_supervisor(struct file_plan *plan, uint64_t address)
{
    struct planned_site *site = plan_add_site(plan, address);
    vector_push(&plan->file->arena, &site->handlers, "agent_hook_loader");
}

static void add_needs(struct file_plan *plan)
{
    struct arena *arena = &plan->file->arena;
    struct elf_file *image = plan->needs.adapter.image;
    vector_each(semaphore, &plan->needs.semaphores)
        add_semaphore(plan, *semaphore);
    vector_each(purpose, &plan->needs.purposes)
        vector_push(arena, &plan->notes, arena_printf(arena, "%s: %s", plan->name, *purpose));
    if (!image)
        return;
    plan->adapter = plan_new(image, arena_printf(arena, "the adapter for %s", plan->name));
    vector_each(marker, &image->markers)
        if (marker_matches(marker, "tscript", "complaint"))
            add_call_for_supervisor(plan->adapter, marker->address);
}

static void add_lttng(struct file_plan *plan, const struct bundle *bundle, const marker_match_list *matches)
{
    struct arena *arena = &plan->file->arena;
    plan->lttng = lttng_make_plan(plan->file, bundle, matches, &plan->needs);
    vector_each(warning, &plan->lttng.warnings)
        vector_push(arena, &plan->warnings, arena_printf(arena, "%s: %s", plan->name, *warning));
    vector_each(hook, &plan->lttng.hooks) {
        struct planned_site *site = plan_add_site(plan, hook->address);
        site->operands = 1 << 0;
        site->otherwise = "cannot hook LTTng's library, so its tracepoints may stay silent";
        vector_push(arena, &site->handlers, hook->handler);
    }
    for (size_t i = 0; plan->lttng.providers.count && i < bundle->probes.count; i++) {
        const struct attachment *attachment = &bundle->probes.items[i].attachment;
        plan->matched[i] =
            markers_have_name(plan->file, attachment) && attachment->marker.sorts == MARKERS_NOTED;
    }
}

/* On the kernel runtimes markers become uprobes, and only what their program needs is planned here. */
static marker_match_list add_markers(struct file_plan *plan, const struct bundle *bundle, bool may_be_running)
{
    struct arena *arena = &plan->file->arena;
    programs_supply(plan->file, bundle);
    marker_match_list matches = markers_match(arena, plan->file, bundle);
    plan->has_markers = matches.count;
    const char *original;
    const char *staleness = markers_refusal(plan->file, bundle, &original);
    if (original)
        vector_push(arena, &plan->warnings,
                    arena_printf(arena,
                                 "a target has loaded %s, which is not probed, since the script was compiled "
                                 "for %s; name it by its path",
                                 plan->name, original));
    if (staleness)
        plan->refusal = arena_printf(arena, "%s: %s", plan->name, staleness);
    struct problem problem;
    if (!programs_find_needs(plan->file, bundle, &matches, may_be_running, &plan->needs, &problem))
        plan->refusal = arena_printf(arena, "%s: %s", plan->name, problem.text);
    add_lttng(plan, bundle, &matches);
    add_needs(plan);
    vector_each(match, &matches) {
        plan->matched[match->probe] = true;
        if (bundle->probes.items[match->probe].runtime == RUNTIME_USER)
            add_marker(match->marker->adapter ? plan->adapter : plan, match->marker,
                       &bundle->probes.items[match->probe]);
    }
    return matches;
}

static int compare_sites(const void *left, const void *right)
{
    const struct planned_site *a = left;
    const struct planned_site *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

const char *planned_site_name(const struct planned_site *site)
{
    if (site->ends_pending_calls)
        return "the end of a tail call";
    return site->marker ? site->marker->name : site->entry_hook ? site->entry_hook->function : "a hook";
}

static const char *explain(const struct file_plan *plan, const struct planned_site *site)
{
    return arena_printf(&plan->file->arena, "cannot patch %s at 0x%" PRIx64 " in %s: %s",
                        planned_site_name(site), site->address, plan->name,
                        room_obstacle(plan->file, site->address));
}

/* Drops the sites that cannot be patched, and says so. */
static void review_sites(struct file_plan *plan)
{
    struct arena *arena = &plan->file->arena;
    text_list missed = {0};
    size_t kept = 0;
    size_t armed = 0;
    vector_each(site, &plan->sites) {
        if (room_find(&plan->moves, site->address)) {
            armed += site->marker && !site->ends_pending_calls;
            plan->sites.items[kept++] = *site;
        } else if (site->ends_pending_calls) {
            continue;
        } else if (site->otherwise) {
            vector_push(arena, &plan->warnings, site->otherwise);
        } else if (site->may_fail) {
            vector_push(arena, &missed, explain(plan, site));
        } else if (!plan->refusal) {
            plan->refusal = explain(plan, site);
        }
    }
    plan->sites.count = kept;
    if (missed.count && !armed && !plan->refusal)
        plan->refusal = missed.items[0];
    if (armed)
        vector_push(arena, &plan->notes,
                    arena_printf(arena, "%s: %zu of %zu sites can be armed", plan->name, armed,
                                 armed + missed.count));
    vector_each(reason, &missed)
        vector_push(arena, &plan->warnings, arena_printf(arena, "%s, so it is not probed", *reason));
}

static void make_room(struct file_plan *plan, bool searches_file)
{
    struct arena *arena = &plan->file->arena;
    if (plan->sites.count)
        qsort(plan->sites.items, plan->sites.count, sizeof *plan->sites.items, compare_sites);
    address_list addresses = {0};
    vector_each(site, &plan->sites)
        vector_push(arena, &addresses, site->address);
    plan->moves = room_make(arena, plan->file, &addresses, searches_file);
    review_sites(plan);
}

struct file_plan *plan_file(struct elf_file *file, const char *name, const struct bundle *bundle,
                            bool may_be_running)
{
    struct file_plan *plan = plan_new(file, name);
    plan->matched = arena_array(&file->arena, bool, bundle->probes.count);
    marker_match_list matches = add_markers(plan, bundle, may_be_running);
    struct callees callees = {0};
    if (bundle->needs & NEEDS_TAIL_CALLS && bundle->program_runtime == RUNTIME_USER) {
        callees = callee_sites_foresee(file, bundle, &matches);
        callee_sites_add(plan, bundle, &callees);
    }
    hook_sites_add_inner(plan);
    bool has_own_sites = plan->sites.count;
    hook_sites_add(plan, bundle);
    plan->is_glibc_loader = elf_file_export(file, "_r_debug") && elf_file_export(file, "_rtld_global");
    make_room(plan, has_own_sites);
    callee_sites_review(plan, &callees);
    if (plan->adapter)
        make_room(plan->adapter, true);
    return plan;
}

struct file_plan *plan_supplement(struct elf_file *file, const struct bundle *bundle,
                                  const struct supplement_order *order)
{
    struct file_plan *plan = plan_new(file, order->base->name);
    plan->base = order->base;
    plan->seed = order->seed;
    struct callees callees = callees_start(&file->arena, file);
    vector_each(start, &order->known)
        callees_exclude(&callees, *start);
    callees_add(&callees, order->seed, true);
    callees_end(&callees);
    callee_sites_add(plan, bundle, &callees);
    make_room(plan, true);
    callee_sites_review(plan, &callees);
    return plan;
}

void plan_free(struct file_plan *plan)
{
    vector_each(supplement, &plan->use->supplements)
        plan_free(*supplement);
    file_close(&plan->adapter_file);
    file_close(&plan->use->handle);
    elf_file_close(plan->file);
}
