/* The agent's place in an address space. One reservation holds all this, as the code finds the region by its
 * distance:
 *
 *   [stub][agent's code][liveness word][region][slack]
 *
 * Each part starts at a multiple of MAPPING_ALIGNMENT from the first. A mapping of its own holds struct
 * agent_process. */
#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/follow/state.h"
#include "runtime/inprocess/descriptor.h"

#define TRAMPOLINE_GAP (UINT64_C(256) << 20)

uint64_t agent_symbol(const struct supervisor *supervisor, const struct space *space, const char *name)
{
    const struct bundle_symbol *symbol = image_symbol(&supervisor->bundle->agent, name);
    return symbol ? space->agent + symbol->offset : 0;
}

uint64_t agent_stub(const struct space *space)
{
    return space->agent - MAPPING_ALIGNMENT;
}

uint64_t agent_liveness(const struct supervisor *supervisor, const struct space *space)
{
    return space->agent + image_region_distance(&supervisor->bundle->agent) - MAPPING_ALIGNMENT;
}

static int64_t map_shared(const struct supervisor *supervisor, struct injection *injection,
                          const struct task *task)
{
    int64_t descriptor = descriptor_pass(injection, task->pid, supervisor->memory->descriptor);
    if (descriptor < 0)
        return descriptor;
    uint64_t alive = agent_liveness(supervisor, task->space);
    uint64_t size = supervisor->memory->region.size + REGION_SLACK;
    int64_t result = INJECT(injection, SYS_mmap, alive, MAPPING_ALIGNMENT, PROT_READ, MAP_SHARED | MAP_FIXED,
                            (uint64_t)descriptor, 0);
    if (result >= 0)
        result = INJECT(injection, SYS_mmap, alive + MAPPING_ALIGNMENT, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_FIXED, (uint64_t)descriptor, MAPPING_ALIGNMENT);
    INJECT(injection, SYS_close, (uint64_t)descriptor);
    INJECT(injection, SYS_madvise, alive + MAPPING_ALIGNMENT, size, MADV_DONTDUMP);
    return result < 0 ? result : INJECT(injection, SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
}

struct agent_thread agent_thread_for(const struct supervisor *supervisor, const struct space *space,
                                     uint64_t block, offset_t counter)
{
    uint64_t alive = agent_liveness(supervisor, space);
    return (struct agent_thread){
        .self = block,
        .alive = alive,
        .reentries = alive + MAPPING_ALIGNMENT + counter,
        .release_signals = agent_symbol(supervisor, space, "agent_release_signals"),
        .process = space->process,
    };
}

static uint64_t find_clock(const struct supervisor *supervisor, pid_t tid)
{
    struct arena arena = {0};
    mapping_list mappings = tracee_mappings(&arena, tid);
    uint64_t address = 0;
    vector_each(mapping, &mappings)
        if (supervisor->clock_offset && strcmp(mapping->path, "[vdso]") == 0)
            address = mapping->start + (uint64_t)supervisor->clock_offset;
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

static bool write_agent(const struct supervisor *supervisor, struct injection *injection,
                        const struct task *task)
{
    const struct space *space = task->space;
    const struct bundle_bytes *code = &supervisor->bundle->agent.code;
    struct agent_process process = {.clock_gettime = find_clock(supervisor, task->tid), .pid = task->pid};
    if (space->is_pending) {
        process.segv = read_action(injection, SIGSEGV);
        process.bus = read_action(injection, SIGBUS);
    }
    struct subject subject = {0};
    tracee_describe(task->tid, &subject);
    process.arguments_start = subject.arguments_start;
    process.arguments_end = subject.arguments_end;
    /* It looks busy for ever, so the hits of its threads are counted and skipped. */
    uint64_t spare_address = space->process + SPARE_THREAD_OFFSET;
    struct agent_thread spare =
        agent_thread_for(supervisor, space, spare_address,
                         offsetof(struct region_header, losses) + LOSS_NO_WORKER * sizeof(uint64_t));
    spare.active = true;
    return tracee_write(space->memory, agent_stub(space), stub_code, stub_size()) &&
           tracee_write(space->memory, space->agent, code->bytes, code->size) &&
           tracee_write(space->memory, space->process, &process, sizeof process) &&
           tracee_write(space->memory, spare_address, &spare, sizeof spare);
}

static uint64_t reservation_size(const struct supervisor *supervisor)
{
    return MAPPING_ALIGNMENT + image_region_distance(&supervisor->bundle->agent) +
           supervisor->memory->region.size + REGION_SLACK;
}

static int64_t install_agent(const struct supervisor *supervisor, struct injection *injection,
                             const struct task *task)
{
    struct space *space = task->space;
    uint64_t size = reservation_size(supervisor);
    /* It lands just below the libraries. A large one must leave them room for trampolines within reach. */
    uint64_t gap = size > 2 * TRAMPOLINE_GAP ? TRAMPOLINE_GAP : 0;
    int64_t start = inject_map(injection, size + gap, PROT_READ | PROT_EXEC);
    if (start < 0)
        return start;
    if (gap)
        INJECT(injection, SYS_munmap, (uint64_t)start + size, gap);
    space->agent = (uint64_t)start + MAPPING_ALIGNMENT;
    int64_t result = map_shared(supervisor, injection, task);
    if (result >= 0)
        result = inject_map(injection, PROCESS_MAPPING_BYTES, PROT_READ | PROT_WRITE);
    space->process = (uint64_t)result;
    if (result >= 0 && write_agent(supervisor, injection, task))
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

static const char *install_under_filters(const struct supervisor *supervisor, const struct task *task,
                                         const filter_list *filters)
{
    static const char FORBIDDEN[] = "its seccomp filter forbids system calls that the agent needs";
    struct injection injection;
    if (!tolerates_agent(supervisor->bundle, filters))
        return FORBIDDEN;
    if (!inject_begin(&injection, task->tid, task->space->memory, 0))
        return "there is no room in its code to load the agent from";
    injection.filters = *filters;
    int64_t result = install_agent(supervisor, &injection, task);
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

static const char *find_obstacle(const struct supervisor *supervisor, struct space *space)
{
    if (space->memory < 0)
        return "its memory cannot be opened; it may be unreadable, or belong to another user";
    vector_each(task, &supervisor->tasks) {
        struct registers registers;
        if ((*task)->space != space || !registers_get((*task)->tid, &registers))
            continue;
        if (!registers_are_native(&registers))
            return "it is a 32-bit program";
        uint64_t block = registers_block(&registers);
        if (is_foreign_block(space, block))
            return THREAD_BLOCK_IS_TAKEN;
        space->former_block = block ? block : space->former_block;
        const char *obstacle = seccomp_obstacle((*task)->tid);
        if (obstacle)
            return obstacle;
    }
    return NULL;
}

const char *agent_install(const struct supervisor *supervisor, const struct task *task)
{
    struct arena arena = {0};
    filter_list filters;
    const char *obstacle = find_obstacle(supervisor, task->space);
    if (!obstacle)
        obstacle = seccomp_read(&arena, task->tid, &filters)
                       ? install_under_filters(supervisor, task, &filters)
                       : "its seccomp filter cannot be read";
    arena_free(&arena);
    return obstacle;
}

static void unmap_all(const struct supervisor *supervisor, struct injection *injection,
                      const struct space *space)
{
    vector_each(module, &space->modules)
        module_unmap(injection, *module);
    vector_each(batch, &space->batches)
        INJECT(injection, SYS_munmap, batch->address, batch->size);
    INJECT(injection, SYS_munmap, agent_stub(space), reservation_size(supervisor));
    INJECT(injection, SYS_munmap, space->process, PROCESS_MAPPING_BYTES);
}

bool agent_remove(const struct supervisor *supervisor, const struct task *task)
{
    struct arena arena = {0};
    struct injection injection;
    filter_list filters;
    bool is_gone = false;
    if (seccomp_read(&arena, task->tid, &filters) &&
        inject_begin(&injection, task->tid, task->space->memory, 0)) {
        injection.filters = filters;
        unmap_all(supervisor, &injection, task->space);
        inject_end(&injection);
        is_gone = !tracee_read(task->space->memory, task->space->agent, &(char){0}, 1);
    }
    arena_free(&arena);
    return is_gone;
}
