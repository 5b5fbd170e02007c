#include "runtime/kernel/attach/call_sites.h"

#include "abi/tail_calls.h"
#include "debuginfo/code/exits.h"
#include "runtime/kernel/attach/uprobes.h"
#include "support/system/mappings.h"

struct call_site_answer {
    struct call_site *site;
    uint64_t key;
};

static struct call_sites *sites_of(const struct kernel_run *run)
{
    return region_place(&run->session->region, run->session->bundle->call_sites);
}

static uint64_t with_state(uint64_t key, enum call_site_state state)
{
    return (key & ~(uint64_t)CALL_SITE_STATE_MASK) | state;
}

marker_match_list call_sites_matches(struct arena *arena, const struct elf_file *file,
                                     uint64_t return_address, size_t probe)
{
    marker_match_list matches = {0};
    uint64_t call = exits_call_before(file, return_address);
    struct function_outline outline = {
        .convention = code_range_has(exits_go_text(file), call) ? CONVENTION_GO : CONVENTION_C};
    const char *target = exits_direct_target(arena, return_address);
    const struct function_exit exits[] = {
        {.address = call, .kind = EXIT_BEFORE_CALL, .target = target},
        {.address = return_address, .kind = EXIT_AFTER_CALL, .target = target}};
    for (size_t i = 0; call && i < COUNT_OF(exits); i++) {
        struct marker *marker = arena_new(arena, struct marker);
        *marker = (struct marker){.provider = "",
                                  .name = "",
                                  .operands = exits_operands(arena, &outline, &exits[i], ""),
                                  .address = exits[i].address};
        vector_push(arena, &matches, (struct marker_match){marker, probe, false});
    }
    return matches;
}

/* 0 if it is in no segment. */
static uint64_t address_at_offset(const struct elf_file *file, uint64_t offset)
{
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            offset - segment->p_offset < segment->p_filesz)
            return offset - segment->p_offset + segment->p_vaddr;
    return 0;
}

/* Returns whether the process now has the uprobes, or will after a cover. */
static bool probe_one(struct kernel_run *run, const struct call_site *site, bool *needs_cover)
{
    struct arena arena = {0};
    pid_t pid = (pid_t)site->pid;
    pid_t live = process_live_thread(pid);
    mapping_list mappings = mappings_read(&arena, live);
    bool ok = false;
    vector_each(mapping, &mappings) {
        if (site->return_address < mapping->start || site->return_address >= mapping->end || !mapping->inode)
            continue;
        const char *way = mapping_way_to_file(&arena, live, mapping);
        struct uprobe_request request = {.pid = run_has_target(run->session->options) ? pid : -1,
                                         .path = way,
                                         .patched = {&pid, 1, 0},
                                         .channel = -1,
                                         .arena = &arena};
        struct elf_file *file = way ? elf_file_open(request.path, &(struct problem){0}) : NULL;
        uint64_t address =
            file ? address_at_offset(file, site->return_address - mapping->start + mapping->offset) : 0;
        ok = address && uprobes_attach_call_site(run, file, address, site->probe, &request);
        *needs_cover |= request.needs_cover;
        elf_file_close(file);
    }
    arena_free(&arena);
    return ok;
}

bool call_sites_probe(struct kernel_run *run, int64_t patience)
{
    struct call_sites *sites = sites_of(run);
    uint64_t doorbell = LOAD_ACQUIRE(sites->doorbell);
    bool needs_cover = false;
    STORE_UNORDERED(sites->patience, patience);
    for (size_t i = 0; doorbell != run->doorbell && i < CALL_SITES; i++) {
        struct call_site *site = &sites->sites[i];
        uint64_t key = LOAD_ACQUIRE(site->key);
        if ((key & CALL_SITE_STATE_MASK) != CALL_SITE_ASKED)
            continue;
        bool ok = site->probe < run->session->bundle->probes.count && probe_one(run, site, &needs_cover);
        vector_push(
            &run->session->arena, &run->answers,
            (struct call_site_answer){site, with_state(key, ok ? CALL_SITE_PROBED : CALL_SITE_REFUSED)});
    }
    run->doorbell = doorbell;
    return needs_cover;
}

void call_sites_answer(struct kernel_run *run)
{
    vector_each(answer, &run->answers)
        STORE_RELEASE(answer->site->key, answer->key);
    run->answers.count = 0;
}

void call_sites_forget(const struct kernel_run *run, pid_t pid)
{
    for (size_t i = 0; run->session->bundle->call_sites && i < CALL_SITES; i++) {
        struct call_site *site = &sites_of(run)->sites[i];
        uint64_t key = LOAD_ACQUIRE(site->key);
        if ((key & CALL_SITE_STATE_MASK) > CALL_SITE_ASKED && (!pid || site->pid == (uint32_t)pid))
            COMPARE_AND_SWAP(site->key, key, CALL_SITE_FREE);
    }
}
