/* The kernel runtimes, as the controller sees them.
 *
 * In a run with targets, the supervisor attaches the uprobes, and only to those, so no other process is ever
 * touched. In a split run there are none, and the user runtime looks after the targets. */
#include <bpf/libbpf.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "abi/kernel.h"
#include "runtime/kernel/attach/attach.h"
#include "runtime/kernel/attach/call_sites.h"
#include "runtime/kernel/attach/uprobes.h"
#include "runtime/kernel/bpf/driver.h"
#include "runtime/kernel/obstacles.h"
#include "support/progress.h"
#include "support/system/clock.h"
#include "support/system/file.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU

static struct kernel_run *run_of(const struct session *session)
{
    return session->backend_state;
}

static bool probes_only_programs(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (probe_traits(probe->attachment.kind)->place == RUNS_IN_KERNEL)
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
    *run = (struct kernel_run){.session = session,
                               .driver = session->bundle->runtime == RUNTIME_BPF ? &bpf_driver : &kmod_driver,
                               .device = -1,
                               .agent_memory.descriptor = -1};
    run->is_loaded = run->driver->load(run, address, problem);
    bool seeks_mappings = session->bundle->user_maps || session->bundle->needs & NEEDS_KERNEL_MAPPINGS;
    if (run->is_loaded && ((seeks_mappings && !probes_only_programs(session->bundle)) ||
                           session->bundle->needs & NEEDS_THREAD_POINTER))
        mappings_describe(session);
    return run->is_loaded;
}

static bool open_programs(struct session *session, void *address, struct problem *problem)
{
    struct bpf_run *bpf = run_of(session)->bpf;
    return bpf && session->bundle->needs & NEEDS_PROGRAMS_REGION
               ? bpf_run_share_programs_region(bpf, address, problem)
               : shared_memory_create(&session->programs, session->bundle->region_size, address, problem);
}

/* A bundle may have been sized for fewer CPUs. The workers then take half of the region, and the CPUs that
 * come last share them, with the least used as their first choice. */
static bool add_workers(struct session *session, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    const struct region *region = &session->region;
    int cpus = libbpf_num_possible_cpus();
    if (cpus <= 0)
        return problem_set(problem, "cannot count the CPUs; is /sys mounted?");
    uint64_t size = bundle->worker_size + run_of(session)->driver->context_size(bundle);
    uint64_t half = (LOAD_ACQUIRE(region->header->pool_next) + region->size) / 2;
    uint32_t count = 0;
    while (count < (uint32_t)cpus * WORKERS_PER_CPU &&
           (count % WORKERS_PER_CPU || !count ||
            LOAD_ACQUIRE(region->header->pool_next) + WORKERS_PER_CPU * size <= half)) {
        if (!region_add_worker(region, size))
            return problem_set(
                problem,
                "the script's memory is too small for its handlers; compile it with a larger --memory");
        count++;
    }
    for (uint32_t i = count; i < (uint32_t)cpus * WORKERS_PER_CPU && i < MAX_WORKERS; i++) {
        uint32_t place = i % count;
        region->header->workers[i] =
            region->header->workers[place - place % WORKERS_PER_CPU + (place - i / count) % WORKERS_PER_CPU];
    }
    return true;
}

static void note_namespace(struct region_header *header)
{
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE) {
        header->namespace_device = status.st_dev;
        header->namespace_inode = status.st_ino;
    }
}

static bool start_command(struct session *session, struct problem *problem)
{
    struct kernel_run *run = session->backend_state;
    if (bundle_is_split(session->bundle))
        return user_backend.prepare(session, problem);
    if (!bundle_follows_processes(session->bundle))
        return target_start(&session->target, session->options, NULL, problem);
    /* The agent gets a region of its own, which holds nothing of the script's. */
    if (!shared_memory_create(&run->agent_memory, session->bundle->region_size, NULL, problem))
        return false;
    run->agent_memory.region.header->pool_next = session->bundle->static_size;
    struct uprobe_service uprobes = uprobes_service(run);
    return target_start(&session->target, session->options, &(struct following){&run->agent_memory, &uprobes},
                        problem);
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

static bool arm(struct session *session, struct problem *problem)
{
    /* The command has been started by now, and keeps the old limit. */
    process_raise_file_limit();
    session->region.header->wait_when_full = false;
    progress_begin("attaching probes");
    bool ok = attach_in_kernel(run_of(session), problem) &&
              (run_has_target(session->options) || uprobes_attach_everywhere(run_of(session), problem));
    progress_end();
    return ok;
}

static void serve(struct session *session)
{
    if (!session->bundle->call_sites || run_has_target(session->options))
        return;
    call_sites_probe(run_of(session), LONGEST_PAUSE);
    call_sites_answer(run_of(session));
}

/* A hit announces itself by its claim, which is a barrier, and only then by `busy`, which is not. */
static void barrier(struct session *session)
{
    if (bundle_is_split(session->bundle))
        user_backend.barrier(session);
    int64_t deadline = clock_now() + SECOND;
    for (uint32_t i = 0; i < region_worker_count(&session->region); i++) {
        const struct worker *worker = region_worker(&session->region, i);
        while (LOAD_ACQUIRE(worker->claimed) && LOAD_ACQUIRE(worker->busy) == EPOCH_IDLE &&
               clock_now() < deadline)
            sched_yield();
    }
}

static void disarm(struct session *session)
{
    progress_begin("removing probes");
    FETCH_AND_ADD(session->region.header->losses[LOSS_KERNEL],
                  run_of(session)->driver->detach_all(run_of(session)));
    progress_end();
}

static bool read_kernel(struct session *session, void *into, uint64_t address, uint64_t size)
{
    return run_of(session)->driver->read(run_of(session), into, address, size);
}

static bool call_module(struct session *session, void *call)
{
    return ioctl(run_of(session)->device, TSCRIPT_CALL_C, call) == 0;
}

static void close_region(struct session *session)
{
    struct kernel_run *run = session->backend_state;
    if (!run || !run->is_loaded)
        return;
    user_backend.close(session);
    shared_memory_release(&run->agent_memory);
    munmap(session->region.header, session->region.size + REGION_SLACK);
    run->driver->unload(run);
}

const struct backend kernel_backend = {open_region, open_programs, prepare,     arm,         serve,
                                       barrier,     disarm,        read_kernel, call_module, close_region};
