#include "runtime/kernel/attach/uprobes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "runtime/follow/reporting/messages.h"
#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/attach/call_sites.h"
#include "runtime/kernel/attach/unmatched.h"
#include "runtime/kernel/attach/uprobe_sites.h"
#include "runtime/kernel/bpf/batches.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/bpf/inherited.h"
#include "runtime/kernel/bpf/links.h"
#include "runtime/kernel/bpf/multi.h"
#include "runtime/kernel/obstacles.h"
#include "runtime/programs/programs.h"
#include "runtime/tracee.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/interrupt.h"

/* In a probe event's `config`, from /sys/bus/event_source/devices/uprobe/format. */
enum {
    CONFIG_SEMAPHORE_SHIFT = 32
};

enum {
    KERNEL_NOT_SUPPORTED = 524, /* ENOTSUPP, which the C library does not know */
    /* Uprobes that are handed on cost a fork nothing, but more take seconds to come and go. */
    MOST_SITES_HANDED_ON = 1000,
};

struct probed_file {
    dev_t device;
    ino_t inode;
    /* Each call site for tail calls is an entry of its own, with the address that it returns to and a probe.
     */
    uint64_t return_address;
    size_t probe;
    hook_list hooks;
    pid_list processes;  /* an attachment outlasts exec, so it must not be made twice */
    bool is_handed_on;   /* so every target has its uprobes */
    const char *refusal; /* why processes that are not followed cannot be probed */
};

/* Processes that nothing follows get no adapter. Returns the harm that probing them would do, or NULL. */
static const char *review_unattended(struct session *session, struct elf_file *file,
                                     const marker_match_list *matches)
{
    struct program_needs needs;
    programs_find_needs(file, session->bundle, matches, false, &needs, &(struct problem){0});
    vector_each(advice, &needs.advice)
        report_warning("%s", (*advice)->text);
    if (!needs.hazard)
        vector_each(purpose, &needs.purposes)
            report_warning("%s: only ptrace, with -c or -x, allows %s", file->path, *purpose);
    return needs.hazard;
}

static bool read_file(struct session *session, const char *path, const pid_list *patched,
                      struct probed_file *probed, struct problem *problem)
{
    /* In the supervisor, forget_file() frees the hooks. */
    struct arena *owner = run_has_target(session->options) ? NULL : &session->arena;
    struct problem reason;
    struct elf_file *file = elf_file_open(path, &reason);
    if (!file)
        return true;
    programs_supply(file, session->bundle);
    marker_match_list matches = markers_match(&file->arena, file, session->bundle);
    if (!run_has_target(session->options))
        probed->refusal = review_unattended(session, file, &matches);
    const char *staleness = markers_refusal(file, session->bundle, &(const char *){0});
    bool ok = uprobe_sites_write(session, file, &matches, patched, owner, &probed->hooks);
    elf_file_close(file);
    if (staleness)
        return problem_set(problem, "%s: %s", path, staleness);
    return ok || problem_set(problem, "the script's memory has no room for its marker sites; raise --memory");
}

static struct probed_file *known_file(const struct kernel_run *run, const struct stat *status,
                                      uint64_t return_address, size_t probe)
{
    vector_each(file, &run->files)
        if (file->device == status->st_dev && file->inode == status->st_ino &&
            file->return_address == return_address && file->probe == probe)
            return file;
    return NULL;
}

/* NULL, with no problem, if the file has gone. Only the first call for a file gives its problem. */
static struct probed_file *find_file(struct kernel_run *run, const char *path, const pid_list *patched,
                                     struct problem *problem)
{
    struct stat status;
    problem->text[0] = '\0';
    if (stat(path, &status) != 0)
        return NULL;
    struct probed_file *known = known_file(run, &status, 0, 0);
    if (known)
        return known;
    vector_push(&run->session->arena, &run->files,
                (struct probed_file){.device = status.st_dev, .inode = status.st_ino});
    return read_file(run->session, path, patched, &vector_last(&run->files), problem)
               ? &vector_last(&run->files)
               : NULL;
}

/* `pid` is -1 for every process, or on kmod TSCRIPT_TARGETS. On failure, errno is ESRCH if the process has
 * gone. */
static bool attach_site(const struct kernel_run *run, const struct hook *hook, const char *path, pid_t pid,
                        struct problem *problem)
{
    if (!run->bpf) {
        struct tscript_attach request = {.way = TSCRIPT_UPROBE,
                                         .handler = hook->probe,
                                         .offset = hook->offset,
                                         .semaphore_offset = hook->semaphore_offset,
                                         .site = hook->site,
                                         .pid = pid};
        return attach_by_module(run, request, path, problem);
    }
    if (event_source("uprobe") < 0)
        return problem_set(problem, "this kernel has no uprobes; --runtime=user needs none");
    int program =
        bpf_run_handler(run->bpf, hook->probe, "uprobe",
                        (struct program_request){.type = BPF_PROG_TYPE_KPROBE, .may_sleep = true}, problem);
    struct perf_event_attr attributes = {.type = (uint32_t)event_source("uprobe"),
                                         .config = hook->semaphore_offset << CONFIG_SEMAPHORE_SHIFT,
                                         .uprobe_path = (uint64_t)path,
                                         .probe_offset = hook->offset};
    if (program < 0)
        return false;
    return bpf_run_link_event(run->bpf, program, &attributes, pid, pid < 0 ? 0 : -1, hook->site, problem) ||
           ((errno == EACCES || errno == KERNEL_NOT_SUPPORTED) &&
            problem_set(problem, "%s", uprobes_explain(errno)));
}

const char *uprobes_explain(int error)
{
    if (error == EACCES || error == EPERM)
        return "this kernel keeps uprobes for root; --runtime=user needs no privilege";
    return error == KERNEL_NOT_SUPPORTED ? UPROBE_REFUSED_INSTRUCTION : strerror(error);
}

bool uprobes_are_given_up(const struct uprobe_request *request)
{
    return request->channel < 0 ? interrupt_has_come() : channel_is_closed(request->channel);
}

/* Gives each hook that fails its refusal. */
static void attach_each(struct kernel_run *run, struct probed_file *file,
                        const struct uprobe_request *request, pid_t pid)
{
    vector_each(hook, &file->hooks) {
        struct problem reason;
        progress_count((uint64_t)(hook - file->hooks.items), file->hooks.count);
        const char *home = hook->is_in_adapter ? request->adapter : request->path;
        if (home && !hook->refusal && !uprobes_are_given_up(request) &&
            !attach_site(run, hook, home, pid, &reason) && errno != ESRCH &&
            (pid <= 0 || !tracee_is_zombie(pid)))
            hook->refusal = arena_printf(&run->session->arena, "%s", reason.text);
    }
}

static bool review_refusals(struct session *session, const struct probed_file *file,
                            struct uprobe_request *request, struct problem *problem)
{
    size_t failures = 0;
    vector_each(hook, &file->hooks) {
        const struct bundle_probe *probe = &session->bundle->probes.items[hook->probe];
        session->target.matched[hook->probe] |= !hook->is_in_adapter || request->adapter;
        if (!hook->refusal)
            continue;
        /* The kernel refuses some instructions, which a wildcard is bound to meet. */
        if (!probe->from_wildcard || ++failures == file->hooks.count) {
            request->warnings.count = 0;
            return problem_set(problem, "cannot attach %s: %s", probe->point, hook->refusal);
        }
        vector_push(request->arena, &request->warnings,
                    arena_printf(request->arena, "%s is not probed at offset 0x%lx: %s", probe->point,
                                 hook->offset, hook->refusal));
    }
    return true;
}

static pid_t carrier_of(const struct kernel_run *run, const struct uprobe_request *request)
{
    if (!run->bpf || request->pid < 0)
        return request->pid;
    return request->carrier ? request->carrier : process_live_thread(request->pid);
}

/* False if the process has them already. */
static bool attach_hooks(struct kernel_run *run, struct probed_file *file, struct uprobe_request *request)
{
    bool takes_batches = run->bpf && batches_suit(&file->hooks) && carrier_of(run, request) == request->pid;
    if (file->is_handed_on || pid_list_has(&file->processes, request->pid) ||
        (request->borrows_memory && !takes_batches))
        return false;
    bool has_adapter = true;
    vector_each(hook, &file->hooks)
        has_adapter &= !hook->is_in_adapter || request->adapter;
    request->needs_cover = file->is_handed_on =
        run->hands_uprobes_on && !request->is_for_one && has_adapter && !file->processes.count;
    if (!file->is_handed_on)
        vector_push(request->pid < 0 ? &run->session->arena : NULL, &file->processes, request->pid);
    if (file->is_handed_on && run->inherited)
        inherited_add(run->inherited, &file->hooks, request);
    else if (takes_batches)
        batches_attach(run, &file->hooks, request);
    else
        attach_each(run, file, request, file->is_handed_on ? TSCRIPT_TARGETS : carrier_of(run, request));
    return true;
}

static bool attach(void *owner, struct uprobe_request *request, struct problem *problem)
{
    struct kernel_run *run = owner;
    struct probed_file *file = find_file(run, request->path, &request->patched, problem);
    if (!file)
        return !problem->text[0];
    return !attach_hooks(run, file, request) || review_refusals(run->session, file, request, problem);
}

static bool are_sound(const hook_list *hooks)
{
    vector_each(hook, hooks)
        if (hook->refusal)
            return false;
    return hooks->count;
}

bool uprobes_attach_call_site(struct kernel_run *run, const struct elf_file *file, uint64_t return_address,
                              size_t probe, struct uprobe_request *request)
{
    struct probed_file *site = known_file(run, &file->status, return_address, probe);
    if (!site) {
        vector_push(&run->session->arena, &run->files,
                    (struct probed_file){.device = file->status.st_dev,
                                         .inode = file->status.st_ino,
                                         .return_address = return_address,
                                         .probe = probe});
        site = &vector_last(&run->files);
        marker_match_list matches = call_sites_matches(request->arena, file, return_address, probe);
        if (!uprobe_sites_write(run->session, file, &matches, &request->patched,
                                run_has_target(run->session->options) ? NULL : &run->session->arena,
                                &site->hooks))
            site->hooks.count = 0;
    }
    if (!are_sound(&site->hooks))
        return false;
    bool takes_link = run->bpf && multi_is_usable() && (request->pid < 0 || !tracee_is_zombie(request->pid));
    if (!takes_link) {
        attach_hooks(run, site, request);
    } else if (!site->is_handed_on && !pid_list_has(&site->processes, request->pid)) {
        if (!multi_attach(run->bpf, &site->hooks, request->path, request->pid))
            return false;
        vector_push(request->pid < 0 ? &run->session->arena : NULL, &site->processes, request->pid);
    }
    return are_sound(&site->hooks);
}

static bool prefers_ptrace(void *owner)
{
    const struct kernel_run *run = owner;
    size_t sites = 0;
    vector_each(probe, &run->session->bundle->probes)
        if (probe->attachment.kind == PROBE_USER_CODE && probe->runtime == RUNTIME_BPF)
            sites += probe->attachment.code.sites.count;
    return sites > MOST_SITES_HANDED_ON && multi_is_usable();
}

static bool start(void *owner)
{
    struct kernel_run *run = owner;
    /* Each thread that is covered holds descriptors until the run ends, and a selection has no end of them.
     */
    run->inherited = run->bpf && !run_selects(run->session->options) ? inherited_start(run) : NULL;
    return run->hands_uprobes_on = run->inherited || !run->bpf;
}

static bool cover(void *owner, const pid_list *threads, enum covering way, struct problem *problem)
{
    const struct kernel_run *run = owner;
    vector_each(thread, threads) {
        bool ok =
            run->inherited
                ? inherited_cover(run->inherited, *thread, way)
                : ioctl(run->device, TSCRIPT_ADD_TARGET,
                        &(struct tscript_target){*thread, way == COVER_FROM_EXEC, way == COVER_NO_MORE}) == 0;
        if (!ok && errno != ESRCH)
            return problem_set(problem, "cannot give thread %d its uprobes: %s", *thread, strerror(errno));
    }
    return true;
}

static void forget_attachments(struct kernel_run *run, pid_t pid)
{
    call_sites_forget(run, pid);
    vector_each(file, &run->files)
        for (size_t i = file->processes.count; i-- > 0;)
            if (file->processes.items[i] == pid)
                file->processes.items[i] = file->processes.items[--file->processes.count];
}

static void forget_carrier(void *owner, pid_t pid)
{
    struct kernel_run *run = owner;
    if (run->has_batches)
        links_close_batches(bpf_run_links(run->bpf), pid);
    forget_attachments(run, pid);
}

/* One whose second thread has called exec lives on. */
static void forget_process(void *owner, pid_t pid)
{
    struct kernel_run *run = owner;
    if (run->has_batches && !tracee_is_ending(pid))
        links_close_batches(bpf_run_links(run->bpf), pid);
    if (run->driver->forget_process)
        run->driver->forget_process(run, pid);
    forget_attachments(run, pid);
}

static void release_process(void *owner, pid_t pid)
{
    struct kernel_run *run = owner;
    if (run->bpf)
        links_close_process_now(bpf_run_links(run->bpf), pid);
    forget_process(run, pid);
}

/* Without ptrace, nothing says when a process ends. */
static void forget_ended(struct kernel_run *run)
{
    vector_each(file, &run->files)
        for (size_t i = file->return_address ? file->processes.count : 0; i-- > 0;)
            if (file->processes.items[i] > 0 && !tracee_state(file->processes.items[i]))
                forget_process(run, file->processes.items[i]);
}

static bool probe_call_sites(void *owner, int64_t patience)
{
    struct kernel_run *run = owner;
    if (clock_now() - run->looked_for_ended > SECOND) {
        forget_ended(run);
        run->looked_for_ended = clock_now();
    }
    return call_sites_probe(run, patience);
}

static void answer_call_sites(void *owner)
{
    call_sites_answer(owner);
}

static void forget_in_module(const struct kernel_run *run, const char *path)
{
    struct tscript_attach request = {.way = TSCRIPT_UPROBE};
    snprintf(request.name, sizeof request.name, "%s", path);
    ioctl(run->device, TSCRIPT_FORGET_FILE, &request);
}

static void forget_entry(struct kernel_run *run, struct probed_file *file)
{
    if (run->inherited && file->is_handed_on)
        inherited_remove(run->inherited, &file->hooks);
    else if (run->bpf)
        links_hurry(bpf_run_links(run->bpf));
    if (file->return_address)
        call_sites_forget(run, 0);
    free(file->hooks.items);
    free(file->processes.items);
    *file = run->files.items[--run->files.count];
}

/* Its inode's number may soon be another file's. */
static bool forget_file(void *owner, const char *path, const char *adapter)
{
    struct kernel_run *run = owner;
    struct stat status;
    size_t count = run->files.count;
    bool exists = stat(path, &status) == 0;
    const struct probed_file *file = exists && run->bpf ? known_file(run, &status, 0, 0) : NULL;
    if (file && file->hooks.count && file->processes.count)
        return false;
    for (size_t i = exists ? count : 0; i-- > 0;)
        if (run->files.items[i].device == status.st_dev && run->files.items[i].inode == status.st_ino)
            forget_entry(run, &run->files.items[i]);
    if (run->bpf || run->files.count == count)
        return true;
    forget_in_module(run, path);
    if (adapter)
        forget_in_module(run, adapter);
    return true;
}

/* A module's uprobes go with its other probes, when the controller asks. */
static void finish(void *owner)
{
    struct kernel_run *run = owner;
    if (!run->bpf)
        return;
    if (run->inherited)
        inherited_uncover(run->inherited);
    FETCH_AND_ADD(run->session->region.header->losses[LOSS_KERNEL], run->driver->detach_all(run));
    if (run->inherited)
        inherited_end(run->inherited);
}

struct uprobe_service uprobes_service(struct kernel_run *run)
{
    return (struct uprobe_service){run,
                                   prefers_ptrace,
                                   start,
                                   attach,
                                   cover,
                                   probe_call_sites,
                                   answer_call_sites,
                                   forget_carrier,
                                   forget_process,
                                   release_process,
                                   forget_file,
                                   finish};
}

static text_list candidate_files(struct session *session)
{
    text_list paths = {0};
    bool is_pathless = false;
    vector_each(probe, &session->bundle->probes) {
        const char *file = attachment_program_file(&probe->attachment);
        if (file && *file)
            text_list_add(&session->arena, &paths, file);
        is_pathless |= file && !*file;
    }
    pid_list processes = is_pathless ? pid_list_of_folder(&session->arena, "/proc") : (pid_list){0};
    vector_each(pid, &processes) {
        mapping_list mappings = mappings_read(&session->arena, *pid);
        vector_each(mapping, &mappings)
            if (mapping->is_executable && mapping->inode)
                vector_push(&session->arena, &paths,
                            arena_printf(&session->arena, "/proc/%d/root%s", *pid, mapping->path));
    }
    return paths;
}

bool uprobes_attach_everywhere(struct kernel_run *run, struct problem *problem)
{
    struct session *session = run->session;
    text_list paths = candidate_files(session);
    vector_each(path, &paths) {
        const struct probed_file *file = find_file(run, *path, &(pid_list){0}, problem);
        if (!file && problem->text[0])
            return false;
        if (file && file->refusal)
            return problem_set(
                problem,
                "%s: %s, and tscript can prevent that only in a process that it follows; use -c or -x", *path,
                file->refusal);
    }
    vector_each(path, &paths) {
        struct uprobe_request request = {.pid = -1, .path = *path, .channel = -1, .arena = &session->arena};
        if (!attach(run, &request, problem))
            return false;
        vector_each(warning, &request.warnings)
            report_warning("%s", *warning);
    }
    return interrupt_has_come() || unmatched_check_system(session, &paths, problem);
}
