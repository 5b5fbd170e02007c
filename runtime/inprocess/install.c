/* The agent's place in an address space. These lie together, as the code finds the region by its distance:
 *
 *   [stub][agent's code][liveness word][region][slack]
 *
 * Each part starts at a multiple of MAPPING_ALIGNMENT from the first. mapping.c says how much of the region
 * is there. A mapping of its own holds struct agent_process and the list of borrowers. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/core.h"
#include "runtime/inprocess/injection/descriptor.h"
#include "runtime/inprocess/space.h"
#include "support/system/clock.h"
#include "support/system/file.h"

/* From the second page to the end of an ordinary process's addresses. */
#define TRUSTED_SPAN (USER_ADDRESS_END - SMALLEST_PAGE_BYTES)
#define TRAMPOLINE_GAP (UINT64_C(256) << 20)

struct agents agents_of_run(const struct bundle *bundle, const struct shared_memory *memory)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *clock = vdso ? dlsym(vdso, THREAD_VDSO_CLOCK) : NULL;
    return (struct agents){.bundle = bundle,
                           .memory = memory,
                           .clock_offset =
                               clock ? (int64_t)((uintptr_t)clock - getauxval(AT_SYSINFO_EHDR)) : 0};
}

uint64_t agent_symbol(const struct space *space, const char *name)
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

uint64_t agent_region(const struct space *space)
{
    return agent_liveness(space) + MAPPING_ALIGNMENT;
}

/* The calls that map the agent's memory, in order */
enum {
    CALL_DESCRIPTOR,
    CALL_LIVENESS,
    CALL_REGION,
    CALL_CLOSE,
    CALL_NO_DUMP,
    CALL_BARRIER,
    CALL_PROCESS,
    CALL_BLOCKS,
    MAPPING_CALLS,
};

/* Among the words of a call */
enum {
    CLOSED_WORD = 1,
    MAPPING_SIZE_WORD = 2,
    MAPPED_FILE_WORD = 5,
};

static struct batch_call private_mapping(uint64_t size)
{
    return (struct batch_call){
        {SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX},
        0};
}

static uint64_t batch_place(const struct space *space)
{
    return agent_stub(space) + STUB_ROOM;
}

static struct batch mapping_calls(const struct space *space)
{
    uint64_t region = agent_region(space);
    struct batch batch = {
        .count = MAPPING_CALLS,
        .calls = {
            [CALL_DESCRIPTOR] = {{SYS_openat, (uint64_t)AT_FDCWD,
                                  batch_place(space) + offsetof(struct batch, text), O_RDWR | O_CLOEXEC},
                                 0},
            [CALL_LIVENESS] = {{SYS_mmap, agent_liveness(space), MAPPING_ALIGNMENT, PROT_READ,
                                MAP_SHARED | MAP_FIXED},
                               MAPPED_FILE_WORD},
            [CALL_REGION] = {{SYS_mmap, region, space->mapped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                              0, MAPPING_ALIGNMENT},
                             MAPPED_FILE_WORD},
            [CALL_CLOSE] = {{SYS_close}, CLOSED_WORD},
            [CALL_NO_DUMP] = {{SYS_madvise, region, space->mapped, MADV_DONTDUMP}, 0},
            [CALL_BARRIER] = {{SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED}, 0},
            [CALL_PROCESS] = private_mapping(AGENT_PROCESS_BYTES),
            [CALL_BLOCKS] = private_mapping(space_next_blocks_size(space)),
        }};
    snprintf(batch.text, sizeof batch.text, "/proc/%d/fd/%d", getpid(), space->agents->memory->descriptor);
    return batch;
}

/* A process in another mount namespace could have anything at that path. */
static bool shares_our_proc(pid_t tid)
{
    char folder[sizeof "/proc/-2147483648/root/proc"];
    snprintf(folder, sizeof folder, "/proc/%d/root/proc", tid);
    struct stat status;
    return stat(folder, &status) == 0 && file_is("/proc", &status);
}

static int64_t make_call(struct injection *injection, struct batch_call call, int64_t descriptor)
{
    if (call.descriptor)
        call.words[call.descriptor] = (uint64_t)descriptor;
    return inject_call(injection, call.words);
}

static void map_shared_by_socket(struct injection *injection, const struct thread *thread,
                                 const struct batch *batch, int64_t *results)
{
    int64_t descriptor = descriptor_pass(injection, thread->pid, thread->space->agents->memory->descriptor);
    for (size_t i = CALL_LIVENESS; i <= CALL_BARRIER; i++)
        results[i] = descriptor < 0 ? descriptor : make_call(injection, batch->calls[i], descriptor);
}

static int64_t first_error(const int64_t *results)
{
    static const size_t NEEDED[] = {CALL_LIVENESS, CALL_REGION, CALL_BARRIER, CALL_PROCESS};
    for (size_t i = 0; i < COUNT_OF(NEEDED); i++)
        if (results[NEEDED[i]] < 0)
            return results[NEEDED[i]];
    return 0;
}

/* A new program opens the supervisor's descriptor through /proc, which takes the same user, and makes all the
 * calls at once. Any other gets it over a socket, and makes them one by one. Returns 0, or minus the error.
 */
static int64_t map_memory(struct injection *injection, const struct thread *thread)
{
    struct space *space = thread->space;
    struct batch batch = mapping_calls(space);
    int64_t results[BATCH_CALLS];
    bool has_run =
        space->takes_shortcuts && shares_our_proc(thread->tid) &&
        inject_batch(injection, agent_symbol(space, "agent_run_batch"), batch_place(space), &batch, results);
    if (!has_run || results[CALL_DESCRIPTOR] < 0)
        map_shared_by_socket(injection, thread, &batch, results);
    if (!has_run) {
        results[CALL_PROCESS] = inject_call(injection, batch.calls[CALL_PROCESS].words);
        results[CALL_BLOCKS] = -EAGAIN; /* thread_set_up() sees to them */
    }
    int64_t error = first_error(results);
    for (size_t i = CALL_PROCESS; error && i <= CALL_BLOCKS; i++)
        if (results[i] >= 0)
            INJECT(injection, SYS_munmap, (uint64_t)results[i], batch.calls[i].words[MAPPING_SIZE_WORD]);
    if (error)
        return error;
    space->process = (uint64_t)results[CALL_PROCESS];
    if (results[CALL_BLOCKS] >= 0)
        space_take_blocks(space, (uint64_t)results[CALL_BLOCKS]);
    return 0;
}

struct agent_thread agent_thread_for(const struct space *space, uint64_t block, offset_t counter)
{
    uint64_t alive = agent_liveness(space);
    return (struct agent_thread){
        .self = block,
        .alive = alive,
        .reentries = alive + MAPPING_ALIGNMENT + counter,
        .active = AGENT_IDLE,
        .hash_multiplier = HASH_MULTIPLIER,
        .finish = agent_symbol(space, "agent_finish_hit"),
        .trusted_span = space->agents->has_faulted || space->hides_actions ? 0 : TRUSTED_SPAN,
        .process = space->process,
    };
}

static uint64_t find_clock(const struct space *space, const struct injection *injection)
{
    const uint64_t call[7] = {SYS_clock_gettime, CLOCK_MONOTONIC};
    if ((space->had_generated_code || injection->has_unknown_filters ||
         !seccomp_allows(&injection->filters, call, 0)) &&
        clock_takes_system_call())
        return 0;
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, injection->tid);
    uint64_t address = 0;
    vector_each(mapping, &mappings)
        if (space->agents->clock_offset && strcmp(mapping->path, "[vdso]") == 0)
            address = mapping->start + (uint64_t)space->agents->clock_offset;
    arena_free(&arena);
    return address;
}

static bool write_process(struct injection *injection, const struct thread *thread)
{
    struct space *space = thread->space;
    struct subject subject = {0};
    tracee_describe_arguments(thread->tid, &subject);
    struct agent_process process = {
        .borrow = agent_symbol(space, "agent_borrow_base"),
        .clock_gettime = find_clock(space, injection),
        .told_wall_time = clock_wall(),
        .told_steady_time = clock_steady(),
        .pid = thread->pid,
        .arguments_start = subject.arguments_start,
        .arguments_end = subject.arguments_end,
        .mapped = mapping_reach(space),
        .ids_generation = 1,
        .is_barred = space->is_barred,
        .may_borrow = thread_block_can_be_borrowed(),
        .spare = agent_thread_for(space, PROCESS_FIELD(space, spare),
                                  offsetof(struct region_header, losses) + LOSS_NO_WORKER * sizeof(uint64_t)),
        .untold = agent_thread_for(space, PROCESS_FIELD(space, untold),
                                   offsetof(struct region_header, losses) + LOSS_NO_BLOCK * sizeof(uint64_t)),
    };
    /* They look busy for ever, so the hits of their threads are counted and skipped. */
    process.spare.active = process.untold.active = AGENT_BUSY;
    bool ok = tracee_write(space->memory, space->process, &process, offsetof(struct agent_process, readable));
    if (ok)
        request_give_clock(thread);
    /* A running program has installed its handlers already, with nothing there to see it. */
    if (ok && space->is_pending)
        signals_read_actions(injection, space);
    return ok;
}

static uint64_t reservation_size(const struct space *space)
{
    return MAPPING_ALIGNMENT + image_region_distance(&space->agents->bundle->agent) + space->mapped;
}

/* Where the region could not grow later, it is mapped whole. */
static int64_t reserve(struct injection *injection, struct space *space)
{
    uint64_t address = mapping_find_open_address(injection->tid);
    space->mapped = mapping_first_size(space);
    if (address && !space->agents->memory->is_kernels &&
        (!(space->agents->bundle->needs & NEEDS_POOL) ||
         seccomp_allows(&injection->filters, (const uint64_t[7]){SYS_mremap}, 0))) {
        int64_t start =
            INJECT(injection, SYS_mmap, address, reservation_size(space), PROT_READ | PROT_EXEC,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, UINT64_MAX, 0);
        if (start >= 0)
            return start;
    }
    space->mapped = mapping_whole_size(space);
    uint64_t size = reservation_size(space);
    /* It lands just below the libraries. A large one must leave them room for trampolines within reach. */
    uint64_t gap = size > 2 * TRAMPOLINE_GAP ? TRAMPOLINE_GAP : 0;
    int64_t start = inject_map(injection, size + gap, PROT_READ | PROT_EXEC);
    if (start >= 0 && gap)
        INJECT(injection, SYS_munmap, (uint64_t)start + size, gap);
    return start;
}

static int64_t install_agent(struct injection *injection, const struct thread *thread)
{
    struct space *space = thread->space;
    int64_t start = reserve(injection, space);
    if (start < 0)
        return start;
    space->agent = (uint64_t)start + MAPPING_ALIGNMENT;
    const struct bundle_bytes *code = &space->agents->bundle->agent.code;
    bool is_written = tracee_write(space->memory, agent_stub(space), stub_code, stub_size()) &&
                      tracee_write(space->memory, space->agent, code->bytes, code->size);
    int64_t result = is_written ? map_memory(injection, thread) : -EIO;
    /* A child that the supervisor cannot set up must not find its parent's block. */
    if (result >= 0 && !THREAD_HAS_BLOCK_REGISTER)
        INJECT(injection, SYS_madvise, space->process + MAPPING_ALIGNMENT,
               AGENT_PROCESS_BYTES - MAPPING_ALIGNMENT, MADV_WIPEONFORK);
    if (result >= 0 && write_process(injection, thread))
        return 0;
    INJECT(injection, SYS_munmap, (uint64_t)start, reservation_size(space));
    space->agent = 0;
    return result < 0 ? result : -EIO;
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
        if (block && borrowers_is_block(space, block))
            space->former_block = block;
        else if (block && !thread_block_can_be_borrowed())
            return THREAD_BLOCK_IS_TAKEN;
        const char *obstacle = seccomp_obstacle((*thread)->tid);
        if (obstacle)
            return obstacle;
    }
    return NULL;
}

const char *agent_install(const struct thread *thread)
{
    struct injection injection;
    const char *obstacle = find_obstacle(thread->space);
    if (obstacle)
        return obstacle;
    if (!users_admit(thread))
        return "it runs as " USERS_CONFLICT;
    if (!inject_begin(&injection, thread->tid, thread->space->memory, 0))
        return injection.obstacle;
    bool has_filters = injection.filters.count;
    thread->space->takes_shortcuts = !thread->space->is_pending && inject_can_signal(&injection);
    int64_t result = install_agent(&injection, thread);
    inject_end(&injection);
    /* A filter chooses the error, and these are the usual ones. */
    if (has_filters && (result == -EPERM || result == -ENOSYS || result == -EACCES))
        return "its seccomp filter forbids system calls that loading the agent takes";
    return result < 0 ? strerror((int)-result) : NULL;
}

static void unmap_all(struct injection *injection, const struct space *space)
{
    vector_each(module, &space->modules)
        module_unmap(injection, *module);
    vector_each(batch, &space->batches)
        INJECT(injection, SYS_munmap, batch->address, batch->size);
    INJECT(injection, SYS_munmap, agent_stub(space), reservation_size(space));
    INJECT(injection, SYS_munmap, space->process, AGENT_PROCESS_BYTES);
}

bool agent_remove(const struct thread *thread)
{
    struct injection injection;
    if (!inject_begin(&injection, thread->tid, thread->space->memory, 0))
        return false;
    unmap_all(&injection, thread->space);
    inject_end(&injection);
    return !tracee_read(thread->space->memory, thread->space->agent, &(char){0}, 1);
}
