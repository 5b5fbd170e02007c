#include "runtime/kernel/attach/uprobes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "debuginfo/operand.h"
#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/attach/unmatched.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/obstacles.h"
#include "runtime/programs/programs.h"
#include "runtime/tracee.h"
#include "support/progress.h"
#include "support/report.h"

/* In a probe event's `config`, from /sys/bus/event_source/devices/uprobe/format. */
enum {
    CONFIG_SEMAPHORE_SHIFT = 32
};

/* One place in a file at which to run one probe's handler. */
struct hook {
    size_t probe;
    bool is_in_adapter;
    uint64_t offset, semaphore_offset; /* in the file */
    offset_t site;
};

struct probed_file {
    dev_t device;
    ino_t inode;
    VECTOR(struct hook) hooks;
    pid_list processes; /* an attachment outlasts exec, so it must not be made twice */
    bool has_warned;
    const char *refusal; /* why processes that are not followed cannot be probed */
};

static uint8_t saved_register(const struct arch *arch, int number)
{
    return number == REGISTER_NONE ? SAVED_NONE : arch->registers.saved_by_operand[number];
}

static void describe_operand(const struct elf_file *file, const struct marker *marker, unsigned number,
                             struct uprobe_site *site)
{
    struct operand operand = marker_operand(file, marker, number);
    /* The kernel saves no vector registers for a uprobe. */
    if (operand.kind == OPERAND_UNREADABLE || operand.kind == OPERAND_VECTOR) {
        site->bad |= UINT64_C(1) << number;
        return;
    }
    /* A handler sees the pc at the marker, so an address in the file is a distance from there. */
    bool moves = operand.in_file && file->is_position_independent;
    site->wanted |= UINT64_C(1) << number;
    site->operands[number] = (struct site_operand){
        .number = operand.number - (moves ? (int64_t)marker->address : 0),
        .base = moves ? (uint8_t)file->arch->registers.pc : saved_register(file->arch, operand.base),
        .index = saved_register(file->arch, operand.index),
        .scale = (uint8_t)operand.scale,
        .is_memory = operand.kind == OPERAND_MEMORY,
        .size = (uint8_t)operand.size,
        .is_signed = operand.is_signed,
        .shift = operand.is_high_byte ? 8 : 0,
    };
}

static offset_t write_site(const struct session *session, const struct elf_file *file,
                           const struct marker_match *match)
{
    struct uprobe_site site = {0};
    for (unsigned i = 0; i < MAX_OPERANDS; i++)
        if (session->bundle->probes.items[match->probe].attachment.operands >> i & 1)
            describe_operand(file, match->marker, i, &site);
    struct buffer bytes = {0};
    buffer_append(&bytes, &site, sizeof site);
    marker_add_names(&bytes, match->marker);
    offset_t offset = region_allocate(&session->region, bytes.length);
    if (offset)
        memcpy(region_place(&session->region, offset), bytes.bytes, bytes.length);
    buffer_free(&bytes);
    return offset;
}

static uint64_t file_offset(const struct elf_file *file, uint64_t address)
{
    const GElf_Phdr *segment = address ? elf_file_segment_at(file, address) : NULL;
    return segment ? address - segment->p_vaddr + segment->p_offset : 0;
}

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

static bool read_file(struct session *session, const char *path, struct probed_file *probed,
                      struct problem *problem)
{
    struct problem reason;
    struct elf_file *file = elf_file_open(path, &reason);
    if (!file)
        return true;
    programs_supply(file);
    marker_match_list matches = markers_match(&session->arena, file, session->bundle);
    if (!run_has_target(session->options))
        probed->refusal = review_unattended(session, file, &matches);
    const char *staleness = markers_refusal(file, session->bundle);
    bool ok = true;
    /* The kernel runs the handlers of one site in the reverse of the order of attaching. */
    for (size_t i = matches.count; i-- > 0;) {
        const struct marker_match *match = &matches.items[i];
        const struct elf_file *home = match->marker->adapter ? match->marker->adapter : file;
        struct hook hook = {.probe = match->probe,
                            .is_in_adapter = match->marker->adapter,
                            .offset = file_offset(home, match->marker->address),
                            .semaphore_offset = file_offset(home, match->marker->semaphore),
                            .site = write_site(session, home, match)};
        ok &= hook.site != 0;
        vector_push(&session->arena, &probed->hooks, hook);
    }
    elf_file_close(file);
    if (staleness)
        return problem_set(problem, "%s: %s", path, staleness);
    return ok || problem_set(problem, "the script's memory has no room for its marker sites; raise --memory");
}

/* NULL, with no problem, if the file has gone. Only the first call for a file gives its problem. */
static struct probed_file *find_file(struct kernel_run *run, const char *path, struct problem *problem)
{
    struct stat status;
    problem->text[0] = '\0';
    if (stat(path, &status) != 0)
        return NULL;
    vector_each(file, &run->files)
        if (file->device == status.st_dev && file->inode == status.st_ino)
            return file;
    vector_push(&run->session->arena, &run->files,
                (struct probed_file){.device = status.st_dev, .inode = status.st_ino});
    return read_file(run->session, path, &vector_last(&run->files), problem) ? &vector_last(&run->files)
                                                                             : NULL;
}

/* `pid` is -1 for every process. On failure, errno is ESRCH if the process has gone. */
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
           (errno == EACCES &&
            problem_set(problem, "this kernel keeps uprobes for root; --runtime=user needs no privilege"));
}

bool uprobes_attach_process(struct kernel_run *run, pid_t pid, const char *path, const char *adapter,
                            struct problem *problem)
{
    struct session *session = run->session;
    struct probed_file *file = find_file(run, path, problem);
    if (!file)
        return !problem->text[0];
    if (pid_list_has(&file->processes, pid))
        return true;
    vector_push(&session->arena, &file->processes, pid);
    size_t failures = 0;
    struct problem reason;
    vector_each(hook, &file->hooks) {
        const struct bundle_probe *probe = &session->bundle->probes.items[hook->probe];
        progress_count((uint64_t)(hook - file->hooks.items), file->hooks.count);
        const char *home = hook->is_in_adapter ? adapter : path;
        if (!home)
            continue;
        session->target.matched[hook->probe] = true;
        if (attach_site(run, hook, home, pid, &reason) || errno == ESRCH)
            continue;
        /* The kernel refuses some instructions, which a wildcard is bound to meet. */
        if (!probe->from_wildcard || ++failures == file->hooks.count)
            return problem_set(problem, "cannot attach %s: %s", probe->point, reason.text);
        if (!file->has_warned)
            report_warning("%s is not probed at offset 0x%lx: %s", probe->point, hook->offset, reason.text);
    }
    file->has_warned = true;
    return true;
}

void uprobes_forget_process(struct kernel_run *run, pid_t pid)
{
    if (run->driver->forget_process)
        run->driver->forget_process(run, pid);
    vector_each(file, &run->files)
        for (size_t i = file->processes.count; i-- > 0;)
            if (file->processes.items[i] == pid)
                file->processes.items[i] = file->processes.items[--file->processes.count];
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
        mapping_list mappings = tracee_mappings(&session->arena, *pid);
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
        const struct probed_file *file = find_file(run, *path, problem);
        if (!file && problem->text[0])
            return false;
        if (file && file->refusal)
            return problem_set(
                problem,
                "%s: %s, and tscript can prevent that only in a process that it follows; use -c or -x", *path,
                file->refusal);
    }
    vector_each(path, &paths)
        if (!uprobes_attach_process(run, -1, *path, NULL, problem))
            return false;
    return unmatched_check_system(session, &paths, problem);
}
