/* Keeps the files that an address space has mapped armed.
 *
 * This runs after an exec and whenever the loader reports a change. A new file has then not yet run a single
 * instruction, so it can be patched while the other threads go on. In a process that was already running, it
 * first runs with every thread held. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/follow/state.h"
#include "support/system/file.h"
#include "support/system/page.h"

static bool belongs_to(const struct loaded_module *module, const struct mapping *mapping)
{
    return mapping->inode == module->inode && mapping->start >= module->low && mapping->start < module->high;
}

static bool is_program_code(const struct mapping *mapping)
{
    return mapping->is_executable && mapping->inode && !programs_is_adapter(mapping->path);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static void pass_on_findings(struct supervisor *supervisor, const struct file_plan *plan)
{
    vector_each(note, &plan->notes)
        supervisor_say(supervisor, MESSAGE_NOTE, "%s", *note);
    vector_each(warning, &plan->warnings)
        supervisor_say(supervisor, MESSAGE_WARNING, "%s", *warning);
    if (plan->refusal)
        supervisor_say(supervisor, MESSAGE_ERROR, "%s", plan->refusal);
}

void modules_announce(struct supervisor *supervisor, const struct file_plan *plan)
{
    if (plan->use->is_announced)
        return;
    plan->use->is_announced = true;
    supervisor_tell(supervisor, MESSAGE_FILE, 0, plan->name);
    for (size_t i = 0; i < supervisor->bundle->probes.count; i++)
        if (plan->matched[i])
            supervisor_tell(supervisor, MESSAGE_MATCHED, (int64_t)i, "");
}

void modules_take_plans(struct supervisor *supervisor)
{
    for (struct file_plan *plan; (plan = planner_take(supervisor->planner));) {
        if (plan->base) {
            callees_take_supplement(plan);
            continue;
        }
        if (plan->adapter && (plan->adapter_file = adapter_create_file(plan->adapter->file)) < 0)
            plan->refusal = arena_printf(&plan->file->arena, "cannot create %s: %s", plan->adapter->name,
                                         strerror(errno));
        plan->use->number = supervisor->plans_made++;
        vector_push(NULL, &supervisor->plans, plan);
        if (supervisor->is_tracing)
            modules_announce(supervisor, plan);
        pass_on_findings(supervisor, plan);
        if (plan->adapter)
            pass_on_findings(supervisor, plan->adapter);
    }
}

/* For the start of a run. The processes that are traced by then go on meanwhile. */
static void await_preparations(struct supervisor *supervisor, pid_t pid)
{
    while (!channel_is_closed(supervisor->channel) &&
           (!planner_is_idle(supervisor->planner) ||
            (pid && supervisor->maps && !user_maps_are_read(supervisor->maps, pid)))) {
        poll(&(struct pollfd){.fd = planner_descriptor(supervisor->planner), .events = POLLIN}, 1, 1);
        modules_take_plans(supervisor);
        if (supervisor->tasks.count) {
            events_handle(supervisor);
            waits_review(supervisor);
        }
    }
}

/* NULL if the file cannot be read, or if the planner is at work on it. Then `*is_coming` is set. */
static const struct file_plan *plan_at(struct supervisor *supervisor, const char *path, const char *name,
                                       bool *is_coming)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    vector_each(plan, &supervisor->plans)
        if (is_same_file(&(*plan)->file->status, &status))
            return *plan;
    struct problem ignored;
    struct elf_file *file = planner_has(supervisor->planner, &status) ? NULL : elf_file_open(path, &ignored);
    if (file)
        planner_add(supervisor->planner, file, name, open(path, O_PATH | O_CLOEXEC));
    *is_coming = file || planner_has(supervisor->planner, &status);
    return NULL;
}

const struct file_plan *modules_plan_named(struct supervisor *supervisor, const char *path)
{
    bool is_coming = false;
    const struct file_plan *plan = plan_at(supervisor, path, path, &is_coming);
    if (!is_coming)
        return plan;
    await_preparations(supervisor, 0);
    return plan_at(supervisor, path, path, &is_coming);
}

/* False if the plan is yet to come. */
static bool find_plan(struct supervisor *supervisor, struct loaded_module *module, pid_t tid,
                      const struct mapping *mapping)
{
    const char *path = mapping_way_to_file(&module->arena, tid, mapping);
    bool is_coming = false;
    module->plan = path ? plan_at(supervisor, path, mapping->path, &is_coming) : NULL;
    if (!path)
        supervisor_say(supervisor, MESSAGE_FILE, "not %s, which only root can open", mapping->path);
    if (module->plan)
        modules_announce(supervisor, module->plan);
    return !is_coming;
}

/* Works out where the loader put the file, from one mapping of its code. */
static bool locate(struct loaded_module *module, const struct mapping *mapping)
{
    const struct elf_file *file = module->plan->file;
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    bool found = false;
    vector_each(segment, &file->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        low = segment->p_vaddr < low ? segment->p_vaddr : low;
        high = segment->p_vaddr + segment->p_memsz > high ? segment->p_vaddr + segment->p_memsz : high;
        if (!found && segment->p_flags & PF_X && mapping->offset == page_start(segment->p_offset)) {
            module->bias = mapping->start - page_start(segment->p_vaddr);
            found = true;
        }
    }
    if (found) {
        module->low = module->bias + page_start(low);
        module->high = module->bias + high;
    }
    return found;
}

/* `request` has only what it says of the process. */
static void attach_uprobes(struct supervisor *supervisor, struct uprobe_request request, const char *path,
                           const struct loaded_module *module)
{
    struct arena arena = {0};
    struct problem problem;
    request.path = path;
    request.is_for_one = module->plan->needs.hazard;
    request.patched = supervisor->patched;
    request.channel = supervisor->channel;
    request.arena = &arena;
    if (module->adapter)
        request.adapter = arena_printf(&arena, "/proc/self/fd/%d", module->plan->adapter_file);
    if (!supervisor->uprobes->attach(supervisor->uprobes->owner, &request, &problem))
        supervisor_say(supervisor, MESSAGE_ERROR, "%s", problem.text);
    vector_each(warning, &request.warnings)
        supervisor_say(supervisor, MESSAGE_WARNING, "%s", *warning);
    if (request.needs_cover)
        following_cover_all(supervisor);
    arena_free(&arena);
}

static void request_uprobes(struct supervisor *supervisor, struct uprobe_request request,
                            const struct loaded_module *module)
{
    if (!supervisor->uprobes || !module->wants_uprobes)
        return;
    char *path = arena_printf(NULL, "/proc/self/fd/%d", module->plan->use->handle);
    attach_uprobes(supervisor, request, path, module);
    free(path);
}

static void report_layout(struct supervisor *supervisor, struct task *task)
{
    if (!supervisor->maps)
        return;
    user_maps_look_at(supervisor->maps, task->thread.pid);
    wait_add(supervisor, task, AWAITS_MAPS);
}

void modules_give_uprobes(struct supervisor *supervisor, const struct thread *thread, pid_t carrier)
{
    vector_each(module, &thread->space->modules)
        request_uprobes(supervisor, (struct uprobe_request){.pid = thread->pid, .carrier = carrier}, *module);
}

/* A process that has lost its first thread has only uprobes that choose by memory. */
void modules_lend(struct supervisor *supervisor, const struct task *parent, const struct task *child)
{
    if (!carriers_matter(supervisor) || tracee_is_zombie(parent->thread.pid))
        return;
    vector_each(module, &child->thread.space->modules)
        request_uprobes(supervisor, (struct uprobe_request){.pid = child->thread.pid, .borrows_memory = true},
                        *module);
}

void modules_inherit(struct supervisor *supervisor, const struct task *parent, const struct task *child)
{
    modules_give_uprobes(supervisor, &child->thread, 0);
    if (supervisor->maps)
        user_maps_note_fork(supervisor->maps, parent->thread.pid, child->thread.pid);
}

/* Without an agent there can be no adapter. Returns why the file must then be left alone, or NULL. */
static const char *do_without_agent(struct supervisor *supervisor, const struct file_plan *plan)
{
    if (plan->needs.is_supplied)
        return "this build lacks the markers, and tscript can supply them only in a process that it can "
               "trace";
    if (!plan->needs.hazard)
        vector_each(purpose, &plan->needs.purposes)
            supervisor_say(supervisor, MESSAGE_WARNING, "%s: only ptrace allows %s", plan->name, *purpose);
    return plan->needs.hazard ? "only in a process that it can trace does tscript keep these markers from "
                                "crashing it, so they were left alone"
                              : NULL;
}

static void give_advice(struct supervisor *supervisor, pid_t pid, const struct file_plan *plan)
{
    vector_each(advice, &plan->needs.advice) {
        bool is_set = false;
        for (size_t i = 0; i < COUNT_OF((*advice)->settings); i++)
            is_set |= (*advice)->settings[i] && tracee_was_given(pid, (*advice)->settings[i]);
        if (!is_set)
            supervisor_say(supervisor, MESSAGE_WARNING, "%s", (*advice)->text);
    }
}

/* An executable that has an interpreter linked in may load it again, as the library of an extension. The
 * executable's symbols then take the place of the library's. */
static bool is_overshadowed(const struct space *space, const struct file_plan *plan)
{
    vector_each(module, &space->modules)
        if ((*module)->adapter && is_same_file(&(*module)->plan->file->status, &space->program) &&
            plan->adapter && !plan->lttng.events.count &&
            strcmp((*module)->plan->adapter->file->path, plan->adapter->file->path) == 0)
            return true;
    return false;
}

/* Returns why it cannot, or NULL. The adapter is then the last of the space's modules. */
static const char *add_adapter(const struct task *task, struct loaded_module *interpreter)
{
    struct loaded_module *adapter = arena_new(NULL, struct loaded_module);
    *adapter = (struct loaded_module){
        .references = 1, .plan = interpreter->plan->adapter, .interpreter = interpreter};
    interpreter->references++;
    const char *obstacle = adapter_map(&task->thread, adapter);
    if (obstacle) {
        module_release(adapter);
        return obstacle;
    }
    vector_push(NULL, &task->thread.space->modules, adapter);
    interpreter->adapter = adapter->bias;
    return module_arm(&task->thread, adapter);
}

void modules_warn_of_traps(struct supervisor *supervisor, const struct loaded_module *module)
{
    const counterpart_list *traps = &module->trampolines.traps;
    if (!traps->count)
        return;
    const struct planned_site *site = module->plan->sites.items;
    while (site < &vector_last(&module->plan->sites) &&
           module->bias + site->address + 1 < traps->items[0].from)
        site++;
    supervisor_say(
        supervisor, MESSAGE_WARNING,
        "%s: no jump fits at %zu of its sites, so they get a trap; that is slow, and kills the process if "
        "ts-supervisor is killed. The first is at 0x%" PRIx64 ", for %s",
        module->plan->name, traps->count, site->address, planned_site_name(site));
}

static void probe_module(struct supervisor *supervisor, const struct task *task, struct loaded_module *module)
{
    const struct file_plan *plan = module->plan;
    bool has_agent = task->thread.space && task->thread.space->agent;
    const char *obstacle = NULL;
    if (!has_agent)
        obstacle = do_without_agent(supervisor, plan);
    else if (plan->adapter)
        obstacle = add_adapter(task, module);
    if (has_agent && !obstacle && plan->sites.count)
        obstacle = module_arm(&task->thread, module);
    if (obstacle && (!has_agent || tracee_exists(task->thread.tid)))
        supervisor_say(supervisor, plan->has_markers ? MESSAGE_ERROR : MESSAGE_WARNING, "cannot %s %s: %s",
                       has_agent ? "patch" : "probe", plan->name, obstacle);
    if (obstacle)
        return;
    modules_warn_of_traps(supervisor, module);
    if (has_agent)
        callees_announce(task->thread.space, module);
    module->has_semaphores_up = has_agent;
    if (has_agent)
        module_adjust_semaphores(task->thread.space, module, +1);
    module->wants_uprobes = plan->has_markers;
    request_uprobes(supervisor, (struct uprobe_request){.pid = task->thread.pid}, module);
    if (has_agent && plan->adapter)
        adapter_wake_threads(&task->thread, vector_last(&task->thread.space->modules));
    give_advice(supervisor, task->thread.pid, plan);
}

void modules_probe_named(struct supervisor *supervisor, pid_t pid, const char *path)
{
    const struct file_plan *plan = modules_plan_named(supervisor, path);
    if (plan && supervisor->is_tracing)
        modules_announce(supervisor, plan);
    if (!plan || plan->refusal || !plan->has_markers)
        return;
    const char *obstacle = do_without_agent(supervisor, plan);
    if (obstacle) {
        supervisor_say(supervisor, MESSAGE_ERROR, "cannot probe %s: %s", plan->name, obstacle);
        return;
    }
    attach_uprobes(supervisor, (struct uprobe_request){.pid = pid}, path,
                   &(struct loaded_module){.plan = plan});
    give_advice(supervisor, pid, plan);
}

/* The loader maps a file's data after its code, and a running process may have been stopped in between. */
static bool is_half_mapped(const struct loaded_module *module, const mapping_list *mappings)
{
    vector_each(mapping, mappings)
        if (belongs_to(module, mapping) && mapping->is_writable)
            return false;
    return module->plan->semaphores.count || module->plan->adapter;
}

/* A compiler inside the program may keep its code in a file too, but not in one that starts as a library
 * does. */
static void warn_of_unopened(struct supervisor *supervisor, const struct space *space,
                             const struct mapping *code, const mapping_list *mappings)
{
    struct arena arena = {0};
    bool may_matter = false;
    vector_each(probe, &supervisor->bundle->probes) {
        const char *file = attachment_program_file(&probe->attachment);
        may_matter |= file && (!*file || strcmp(file, file_former_path(&arena, code->path)) == 0);
    }
    vector_each(mapping, mappings) {
        char magic[SELFMAG];
        if (may_matter && mapping->inode == code->inode && !mapping->offset &&
            tracee_read(space->memory, mapping->start, magic, sizeof magic) &&
            memcmp(magic, ELFMAG, SELFMAG) == 0)
            supervisor_say(supervisor, MESSAGE_WARNING,
                           "a target has loaded %s, which is not probed, since only root can open it",
                           code->path);
    }
    arena_free(&arena);
}

/* False if its plan is yet to come. */
static bool add_module(struct supervisor *supervisor, const struct task *task, const struct mapping *mapping,
                       const mapping_list *mappings)
{
    struct loaded_module *module = arena_new(NULL, struct loaded_module);
    *module = (struct loaded_module){
        .references = 1, .inode = mapping->inode, .low = mapping->start, .high = mapping->end};
    bool is_planned = find_plan(supervisor, module, task->thread.tid, mapping);
    bool is_usable = module->plan && locate(module, mapping) && !module->plan->refusal;
    if (!is_planned || task->thread.space->lacks_plans || (is_usable && is_half_mapped(module, mappings))) {
        module_release(module);
        return is_planned;
    }
    vector_push(NULL, &task->thread.space->modules, module);
    if (!module->plan)
        warn_of_unopened(supervisor, task->thread.space, mapping, mappings);
    if (task->thread.space->agent && (!module->plan || module->plan->hides_filters))
        request_shun_slow_clock(&task->thread);
    if (module->plan) {
        module->use = module->plan->use;
        module->use->modules++;
        module->use->has_been_used = true;
        module->use->idle_since = 0;
    }
    if (is_usable && !is_overshadowed(task->thread.space, module->plan))
        probe_module(supervisor, task, module);
    return true;
}

static void drop_module(const struct thread *thread, struct loaded_module *module)
{
    struct injection injection;
    if ((module->trampolines.address || module->interpreter) &&
        inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space))) {
        module_unmap(&injection, module);
        inject_end(&injection);
    }
    module_release(module);
}

static void forget_unmapped(const struct thread *thread, const mapping_list *mappings)
{
    struct space *space = thread->space;
    size_t kept = 0;
    vector_each(module, &space->modules) {
        bool is_mapped = !mappings->count;
        vector_each(mapping, mappings)
            is_mapped |= belongs_to((*module)->interpreter ? (*module)->interpreter : *module, mapping);
        if (is_mapped)
            space->modules.items[kept++] = *module;
        else
            drop_module(thread, *module);
    }
    if (kept < space->modules.count)
        callees_forget(space);
    space->modules.count = kept;
}

void modules_forget_unmapped(const struct thread *thread)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, thread->tid);
    forget_unmapped(thread, &mappings);
    arena_free(&arena);
}

/* `module` is only for scratch. */
static mapping_list order_plans(struct supervisor *supervisor, struct loaded_module *module, pid_t live)
{
    mapping_list mappings = mappings_read(&module->arena, live);
    vector_each(mapping, &mappings)
        if (is_program_code(mapping))
            find_plan(supervisor, module, live, mapping);
    return mappings;
}

void modules_prepare_briefly(struct supervisor *supervisor, pid_t pid)
{
    struct loaded_module module = {0};
    order_plans(supervisor, &module, process_live_thread(pid));
    arena_free(&module.arena);
    for (int64_t end = clock_now() + SECOND;
         !planner_is_idle(supervisor->planner) && clock_now() < end &&
         planner_is_worth_waiting_for(supervisor->planner, LONGEST_PAUSE);) {
        poll(&(struct pollfd){.fd = planner_descriptor(supervisor->planner), .events = POLLIN}, 1, 1);
        modules_take_plans(supervisor);
        events_handle(supervisor);
        requests_serve(supervisor);
    }
}

void modules_prepare(struct supervisor *supervisor, pid_t pid)
{
    struct loaded_module module = {0};
    pid_t live = process_live_thread(pid);
    mapping_list mappings = order_plans(supervisor, &module, live);
    if (supervisor->maps)
        user_maps_look_at(supervisor->maps, pid);
    await_preparations(supervisor, pid);
    vector_each(mapping, &mappings) {
        module.plan = NULL;
        if (supervisor->uprobes && is_program_code(mapping))
            find_plan(supervisor, &module, live, mapping);
        module.wants_uprobes = module.plan && module.plan->has_markers && !module.plan->refusal &&
                               !module.plan->needs.hazard && !module.plan->adapter;
        request_uprobes(supervisor, (struct uprobe_request){.pid = pid}, &module);
    }
    arena_free(&module.arena);
}

static void hear_complaint(struct supervisor *supervisor, struct arena *arena, const struct space *space,
                           const struct loaded_module *adapter)
{
    bool is_fatal = false;
    const char *text = adapter_complaint(arena, space, adapter, &is_fatal);
    if (text)
        supervisor_say(supervisor, is_fatal ? MESSAGE_ERROR : MESSAGE_WARNING, "%s", text);
}

void modules_refresh(struct supervisor *supervisor, struct task *task)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, task->thread.tid);
    forget_unmapped(&task->thread, &mappings);
    vector_each(mapping, &mappings) {
        if (task->thread.space->agent && mapping->is_executable && mapping->is_writable)
            request_shun_slow_clock(&task->thread);
        if (!is_program_code(mapping))
            continue;
        bool is_known = false;
        vector_each(module, &task->thread.space->modules)
            is_known |= belongs_to(*module, mapping);
        if (!is_known && !add_module(supervisor, task, mapping, &mappings) &&
            !task->thread.space->lacks_plans) {
            /* The files after it wait too, so that all are armed in one order. */
            task->thread.space->lacks_plans = true;
            wait_add(supervisor, task, AWAITS_PLANS);
        }
    }
    vector_each(module, &task->thread.space->modules)
        if ((*module)->interpreter)
            hear_complaint(supervisor, &arena, task->thread.space, *module);
    tracepoints_link(&task->thread, supervisor->region);
    report_layout(supervisor, task);
    arena_free(&arena);
}
