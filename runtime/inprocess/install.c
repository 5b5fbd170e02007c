/* The agent's place in an address space. One reservation holds all this, as the code finds the region by its
 * distance:
 *
 *   [stub][agent's code][liveness word][region][slack]
 *
 * Each part starts at a multiple of MAPPING_ALIGNMENT from the first. A mapping of its own holds struct
 * agent_process. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/inprocess/descriptor.h"
#include "runtime/inprocess/space.h"

#define TRAMPOLINE_GAP (UINT64_C(256) << 20)

struct agents agents_of_run(const struct bundle *bundle, const struct shared_memory *memory)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *clock = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
    return (struct agents){.bundle = bundle,
                           .memory = memory,
                           .clock_offset =
                               clock ? (int64_t)((uintptr_t)clock - getauxval(AT_SYSINFO_EHDR)) : 0};
}

static uint64_t agent_symbol(const struct space *space, const char *name)
{
    const struct bundle_symbol *symbol = image_symbol(&space->agents->bundle->agent, name);
    return symbol ? space->agent + symbol->offset : 0;
}

uint64_t agent_stub(const struct space *space)
{
    return space->agent - MAPPING_ALIGNMENT;
}

uint64_t agent_liveness(const struct space *space)
{
    return space->agent + image_region_distance(&space->agents->bundle->agent) - MAPPING_ALIGNMENT;
}

static int64_t map_shared(struct injection *injection, const struct thread *thread)
{
    int64_t descriptor = descriptor_pass(injection, thread->pid, thread->space->agents->memory->descriptor);
    if (descriptor < 0)
        return descriptor;
    uint64_t alive = agent_liveness(thread->space);
    uint64_t size = thread->space->agents->memory->region.size + REGION_SLACK;
    int64_t result = INJECT(injection, SYS_mmap, alive, MAPPING_ALIGNMENT, PROT_READ, MAP_SHARED | MAP_FIXED,
                            (uint64_t)descriptor, 0);
    if (result >= 0)
        result = INJECT(injection, SYS_mmap, alive + MAPPING_ALIGNMENT, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_FIXED, (uint64_t)descriptor, MAPPING_ALIGNMENT);
    INJECT(injection, SYS_close, (uint64_t)descriptor);
    INJECT(injection, SYS_madvise, alive + MAPPING_ALIGNMENT, size, MADV_DONTDUMP);
    return result < 0 ? result : INJECT(injection, SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
}

struct agent_thread agent_thread_for(const struct space *space, uint64_t block, offset_t counter)
{
    uint64_t alive = agent_liveness(space);
    return (struct agent_thread){
        .self = block,
        .alive = alive,
        .reentries = alive + MAPPING_ALIGNMENT + counter,
        .release_signals = agent_symbol(space, "agent_release_signals"),
        .process = space->process,
    };
}

static uint64_t find_clock(const struct space *space, pid_t tid)
{
    struct arena arena = {0};
    mapping_list mappings = tracee_mappings(&arena, tid);
    uint64_t address = 0;
    vector_each(mapping, &mappings)
        if (space->agents->clock_offset && strcmp(mapping->path, "[vdso]") == 0)
            address = mapping->start + (uint64_t)space->agents->clock_offset;
    arena_free(&arena);
    return address;
}

/* A running program has installed its handlers already, with nothing there to see it. */
static struct fault_action read_action(struct injection *injection, int signal)
{
    struct fault_action action = {0};
    if (INJECT(injection, SYS_rt_sigaction, (uint64_t)signal, 0, injection->scratch, sizeof(uint64_t)) == 0)
        tracee_read(injection->memory, injection->scratch, &action, sizeof action);
    return action;
}

static bool write_agent(struct injection *injection, const struct thread *thread)
{
    const struct space *space = thread->space;
    const struct bundle_bytes *code = &space->agents->bundle->agent.code;
    struct agent_process process = {.clock_gettime = find_clock(space, thread->tid), .pid = thread->pid};
    if (space->is_pending) {
        process.segv = read_action(injection, SIGSEGV);
        process.bus = read_action(injection, SIGBUS);
    }
    struct subject subject = {0};
    tracee_describe(thread->tid, &subject);
    process.arguments_start = subject.arguments_start;
    process.arguments_end = subject.arguments_end;
    /* It looks busy for ever, so the hits of its threads are counted and skipped. */
    uint64_t spare_address = space->process + SPARE_THREAD_OFFSET;
    struct agent_thread spare = agent_thread_for(
        space, spare_address, offsetof(struct region_header, losses) + LOSS_NO_WORKER * sizeof(uint64_t));
    spare.active = true;
    return tracee_write(space->memory, agent_stub(space), stub_code, stub_size()) &&
           tracee_write(space->memory, space->agent, code->bytes, code->size) &&
           tracee_write(space->memory, space->process, &process, sizeof process) &&
           tracee_write(space->memory, spare_address, &spare, sizeof spare);
}

static uint64_t reservation_size(const struct space *space)
{
    return MAPPING_ALIGNMENT + image_region_distance(&space->agents->bundle->agent) +
           space->agents->memory->region.size + REGION_SLACK;
}

static int64_t install_agent(struct injection *injection, const struct thread *thread)
{
    struct space *space = thread->space;
    uint64_t size = reservation_size(space);
    /* It lands just below the libraries. A large one must leave them room for trampolines within reach. */
    uint64_t gap = size > 2 * TRAMPOLINE_GAP ? TRAMPOLINE_GAP : 0;
    int64_t start = inject_map(injection, size + gap, PROT_READ | PROT_EXEC);
    if (start < 0)
        return start;
    if (gap)
        INJECT(injection, SYS_munmap, (uint64_t)start + size, gap);
    space->agent = (uint64_t)start + MAPPING_ALIGNMENT;
    int64_t result = map_shared(injection, thread);
    if (result >= 0)
        result = inject_map(injection, PROCESS_MAPPING_BYTES, PROT_READ | PROT_WRITE);
    space->process = (uint64_t)result;
    if (result >= 0 && write_agent(injection, thread))
        return 0;
    INJECT(injection, SYS_munmap, (uint64_t)start, size);
    space->agent = 0;
    return result < 0 ? result : -EIO;
}

/* The agent makes these calls by itself, where nothing can check them. */
static bool tolerates_agent(const struct bundle *bundle, const filter_list *filters)
{
    static const uint64_t CALLS[] = {SYS_rt_sigprocmask, SYS_getpid,  SYS_futex,  SYS_nanosleep,
                                     SYS_sched_yield,    SYS_getppid, SYS_getuid, SYS_geteuid,
                                     SYS_getgid,         SYS_getegid, SYS_getcpu, SYS_close};
    for (size_t i = 0; i < COUNT_OF(CALLS); i++)
        if (!seccomp_tolerates(filters, (const uint64_t[7]){CALLS[i]}, 0))
            return false;
    return !(bundle->needs & NEEDS_USER_WRITES) ||
           seccomp_tolerates(filters, (const uint64_t[7]){SYS_process_vm_writev}, 0);
}

static const char *install_under_filters(const struct thread *thread, const filter_list *filters)
{
    static const char FORBIDDEN[] = "its seccomp filter forbids system calls that the agent needs";
    struct injection injection;
    if (!tolerates_agent(thread->space->agents->bundle, filters))
        return FORBIDDEN;
    if (!inject_begin(&injection, thread->tid, thread->space->memory, 0))
        return "there is no room in its code to load the agent from";
    injection.filters = *filters;
    int64_t result = install_agent(&injection, thread);
    inject_end(&injection);
    if (result == -EPERM && filters->count)
        return FORBIDDEN;
    return result < 0 ? strerror((int)-result) : NULL;
}

/* An earlier run may have left a block, which points to itself. */
static bool is_foreign_block(const struct space *space, uint64_t base)
{
    uint64_t self;
    return base && !(tracee_read(space->memory, base + AGENT_SELF, &self, sizeof self) && self == base);
}

static const char *find_obstacle(struct space *space)
{
    if (space->memory < 0)
        return "its memory cannot be opened; it may be unreadable, or belong to another user";
    vector_each(thread, &space->threads) {
        struct registers registers;
        if (!registers_get((*thread)->tid, &registers))
            continue;
        if (!registers_are_native(&registers))
            return "it is a 32-bit program";
        uint64_t block = registers_block(&registers);
        if (is_foreign_block(space, block))
            return THREAD_BLOCK_IS_TAKEN;
        space->former_block = block ? block : space->former_block;
        const char *obstacle = seccomp_obstacle((*thread)->tid);
        if (obstacle)
            return obstacle;
    }
    return NULL;
}

const char *agent_install(const struct thread *thread)
{
    struct arena arena = {0};
    filter_list filters;
    const char *obstacle = find_obstacle(thread->space);
    if (!obstacle)
        obstacle = seccomp_read(&arena, thread->tid, &filters) ? install_under_filters(thread, &filters)
                                                               : "its seccomp filter cannot be read";
    arena_free(&arena);
    return obstacle;
}

static void unmap_all(struct injection *injection, const struct space *space)
{
    vector_each(module, &space->modules)
        module_unmap(injection, *module);
    vector_each(batch, &space->batches)
        INJECT(injection, SYS_munmap, batch->address, batch->size);
    INJECT(injection, SYS_munmap, agent_stub(space), reservation_size(space));
    INJECT(injection, SYS_munmap, space->process, PROCESS_MAPPING_BYTES);
}

bool agent_remove(const struct thread *thread)
{
    struct arena arena = {0};
    struct injection injection;
    filter_list filters;
    bool is_gone = false;
    if (seccomp_read(&arena, thread->tid, &filters) &&
        inject_begin(&injection, thread->tid, thread->space->memory, 0)) {
        injection.filters = filters;
        unmap_all(&injection, thread->space);
        inject_end(&injection);
        is_gone = !tracee_read(thread->space->memory, thread->space->agent, &(char){0}, 1);
    }
    arena_free(&arena);
    return is_gone;
}
