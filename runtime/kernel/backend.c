/* The kernel runtimes, as the controller sees them.
 *
 * With a command and markers, the supervisor still follows the command, only to say when a process has mapped
 * a file and to make repairs. Uprobes are then attached to that one process, so no other is ever touched. */
#include <bpf/libbpf.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "abi/kernel.h"
#include "runtime/kernel/driver.h"
#include "runtime/kernel/obstacles.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU

struct kernel_run {
    struct uprobes uprobes; /* which has the driver too */
    struct shared_memory watcher;
};

static struct uprobes *uprobes_of(const struct session *session)
{
    return &((struct kernel_run *)session->backend_state)->uprobes;
}

static bool probes_only_programs(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe_kind_is_event(probe->attachment.kind) && !probe_kind_is_in_process(probe->attachment.kind))
            return false;
    return bundle_has_events(bundle);
}

static bool check_runtime(struct session *session, struct problem *problem)
{
    struct arena *arena = &session->arena;
    bool is_bpf = session->bundle->runtime == RUNTIME_BPF;
    const char *obstacle = (is_bpf ? bpf_obstacle : kmod_obstacle)(arena);
    if (!obstacle)
        return true;
    const char *name = runtime_name(session->bundle->runtime);
    if (!(is_bpf ? kmod_obstacle : bpf_obstacle)(arena))
        return problem_set(problem, "cannot use the %s runtime: %s. Otherwise, %s", name, obstacle,
                           is_bpf ? "--runtime=kmod may work" : "--runtime=bpf would work");
    if (!run_has_target(session->options) && probes_only_programs(session->bundle))
        return problem_set(problem,
                           "there is no program to probe; add -c COMMAND or -x PID. Probing every process "
                           "takes the %s runtime, which cannot be used: %s",
                           name, obstacle);
    return problem_set(problem,
                       "cannot use the %s runtime: %s. A script that uses nothing of the kernel's runs "
                       "without it, with -c or -x",
                       name, obstacle);
}

static bool check_kernel(const struct bundle_kernel *kernel, struct problem *problem)
{
    struct utsname system;
    uname(&system);
    if (*kernel->release && strcmp(kernel->release, system.release) != 0)
        return problem_set(
            problem, "the script was compiled for kernel %s, and this is %s; compile it again with -r %s",
            kernel->release, system.release, system.release);
    struct buffer btf = {0};
    bool differs = kernel->checksum && file_read("/sys/kernel/btf/vmlinux", SIZE_MAX, &btf) &&
                   crc32_z(0, (const Bytef *)btf.bytes, btf.length) != kernel->checksum;
    buffer_free(&btf);
    return !differs ||
           problem_set(problem, "the script was compiled for another build of kernel %s; compile it again",
                       system.release);
}

static bool open_region(struct session *session, void *address, struct problem *problem)
{
    if (!check_runtime(session, problem) || !check_kernel(&session->bundle->kernel, problem))
        return false;
    struct kernel_run *run = session->backend_state = arena_new(&session->arena, struct kernel_run);
    run->watcher.descriptor = -1;
    run->uprobes = (struct uprobes){
        .session = session, .driver = session->bundle->runtime == RUNTIME_BPF ? &bpf_driver : &kmod_driver};
    run->uprobes.driver_state = run->uprobes.driver->load(session, address, problem);
    return run->uprobes.driver_state;
}

static bool add_workers(struct session *session, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    int cpus = libbpf_num_possible_cpus();
    for (int i = 0; i < cpus * WORKERS_PER_CPU; i++)
        if (!region_add_worker(&session->region,
                               bundle->worker_size + uprobes_of(session)->driver->context_size(bundle)))
            return problem_set(problem, "the script's memory is too small for %d CPUs; raise --memory", cpus);
    return cpus > 0 || problem_set(problem, "cannot count the CPUs; is /sys mounted?");
}

static void note_namespace(struct region_header *header)
{
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE) {
        header->namespace_device = status.st_dev;
        header->namespace_inode = status.st_ino;
    }
}

static void on_mapped(void *session, pid_t pid, const char *path, const char *adapter)
{
    struct problem problem;
    if (!*path) {
        uprobes_forget_process(uprobes_of(session), pid);
        return;
    }
    progress_begin("attaching probes");
    if (!uprobes_attach_process(uprobes_of(session), pid, path, adapter, &problem)) {
        report_error("%s", problem.text);
        ((struct session *)session)->target.has_failed = true;
    }
    progress_end();
}

static bool start_command(struct session *session, struct problem *problem)
{
    struct kernel_run *run = session->backend_state;
    if (!bundle_follows_processes(session->bundle))
        return target_start(&session->target, session->options, NULL, problem);
    /* The agent gets a region of its own, which holds nothing of the script's. */
    if (!shared_memory_create(&run->watcher, session->bundle->region_size, NULL, problem))
        return false;
    run->watcher.region.header->pool_next = session->bundle->static_size;
    session->target.on_mapped = on_mapped;
    return target_start(&session->target, session->options, &run->watcher, problem);
}

static bool prepare(struct session *session, struct problem *problem)
{
    if (session->options->on_full == ON_FULL_WAIT)
        return problem_set(
            problem, "a handler in the kernel cannot wait for output; --on-full=wait needs --runtime=user");
    note_namespace(session->region.header);
    return add_workers(session, problem) &&
           (!(session->bundle->needs & NEEDS_KERNEL_SYMBOLS) || symbols_load(session, problem)) &&
           (!run_has_target(session->options) || start_command(session, problem));
}

/* With another build's DWARF, a probe would sit on some other statement and read other variables. */
static bool check_build(struct session *session, const struct attachment *function, struct problem *problem)
{
    struct code_detail detail = function_detail(function);
    if (!detail.build_id_size || detail.build_id_size > sizeof detail.build_id)
        return true;
    const char *module = function->file;
    const char *path = *module
                           ? arena_printf(&session->arena, "/sys/module/%s/notes/.note.gnu.build-id", module)
                           : "/sys/kernel/notes";
    struct buffer notes = {0};
    bool is_there = file_read(path, SIZE_MAX, &notes);
    bool is_same =
        is_there && notes.length && memmem(notes.bytes, notes.length, detail.build_id, detail.build_id_size);
    buffer_free(&notes);
    if (!is_there && *module)
        return problem_set(problem, "module '%s' is not loaded", module);
    return is_same ||
           problem_set(problem, "the DWARF is for another build of %s", *module ? module : "the kernel");
}

/* The compiler may have left only copies of a function, under names such as NAME.isra.0. It keeps the
 * arguments that it still passes in their order, but does not say which those are. So a copy is used only for
 * a probe that takes them by position, or not at all. */
static bool attach_hook(struct session *session, struct hook *hook, struct problem *problem)
{
    const struct uprobes *uprobes = uprobes_of(session);
    const struct bundle_probe *probe = &session->bundle->probes.items[hook->probe];
    const struct attachment *function = &probe->attachment;
    bool is_function = function->kind == PROBE_FUNCTION || function->kind == PROBE_RETURN;
    if (is_function && !check_build(session, function, problem))
        return false;
    if (uprobes->driver->attach(uprobes->driver_state, hook, problem))
        return true;
    if (!is_function || probe->from_wildcard || function->detail.size ||
        (function->number && function->operands))
        return false;
    text_list copies = symbols_copies(&session->arena, function->name);
    vector_each(copy, &copies) {
        hook->symbol = *copy;
        if (!uprobes->driver->attach(uprobes->driver_state, hook, problem))
            return false;
    }
    return copies.count;
}

/* Of the points that one wildcard gave, some may be impossible. It is an error only if all are. */
static bool attach_in_kernel(struct session *session, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    struct problem *reasons = arena_new(&session->arena, struct problem);
    size_t failures = 0;
    size_t wildcards = 0;
    size_t tried = 0;
    for (size_t turn = 0; turn < 2 * bundle->probes.count; turn++) {
        /* The kernel runs a tracepoint's handlers in the order of attaching, and a function's in the reverse.
         */
        bool is_forward = turn < bundle->probes.count;
        struct hook hook = {.probe = is_forward ? turn : 2 * bundle->probes.count - 1 - turn};
        const struct bundle_probe *probe = &bundle->probes.items[hook.probe];
        enum probe_kind kind = probe->attachment.kind;
        if (!probe_kind_is_event(kind) || probe_kind_is_in_process(kind) ||
            is_forward == (kind == PROBE_FUNCTION || kind == PROBE_RETURN))
            continue;
        wildcards += probe->from_wildcard;
        progress_count(tried++, bundle->probes.count);
        struct problem reason;
        if (attach_hook(session, &hook, &reason) || probe->optional)
            continue;
        problem_describe(reasons, "%s: cannot attach %s: %s", bundle->locations.items[probe->location],
                         probe->point, reason.text);
        if (!probe->from_wildcard)
            return problem_set(problem, "%s", reasons->text);
        failures++;
    }
    if (failures && failures < wildcards)
        report_warning("%zu of the %zu points that wildcards matched are not probed, such as %s", failures,
                       wildcards, reasons->text);
    return !failures || failures < wildcards || problem_set(problem, "%s", reasons->text);
}

static bool arm(struct session *session, struct problem *problem)
{
    /* The command has been started by now, and keeps the old limit. */
    process_raise_file_limit();
    session->region.header->wait_when_full = false;
    progress_begin("attaching probes");
    bool ok = attach_in_kernel(session, problem) &&
              (run_has_target(session->options) || uprobes_attach_everywhere(uprobes_of(session), problem));
    progress_end();
    return ok;
}

/* A hit announces itself by its claim, which is a barrier, and only then by `busy`, which is not. */
static void barrier(struct session *session)
{
    int64_t deadline = clock_now() + SECOND;
    for (uint32_t i = 0; i < region_worker_count(&session->region); i++) {
        const struct worker *worker = region_worker(&session->region, i);
        while (SHARED_LOAD(worker->claimed) && SHARED_LOAD(worker->busy) == EPOCH_IDLE &&
               clock_now() < deadline)
            sched_yield();
    }
}

static void disarm(struct session *session)
{
    const struct uprobes *uprobes = uprobes_of(session);
    session->target.on_mapped = NULL;
    progress_begin("removing probes");
    SHARED_ADD(session->region.header->losses[LOSS_KERNEL],
               uprobes->driver->detach_all(uprobes->driver_state));
    progress_end();
}

static bool read_kernel(struct session *session, void *into, uint64_t address, uint64_t size)
{
    return uprobes_of(session)->driver->read(uprobes_of(session)->driver_state, into, address, size);
}

static void close_region(struct session *session)
{
    struct kernel_run *run = session->backend_state;
    if (!run || !run->uprobes.driver_state)
        return;
    shared_memory_release(&run->watcher);
    munmap(session->region.header, session->region.size + REGION_SLACK);
    run->uprobes.driver->unload(run->uprobes.driver_state);
}

const struct backend kernel_backend = {open_region, prepare, arm, barrier, disarm, read_kernel, close_region};
