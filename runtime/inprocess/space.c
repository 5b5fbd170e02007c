/* Address spaces, and each thread's block in one: [stack][agent_thread][scratch]. Blocks are mapped in
 * batches, and reused. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/inprocess/space.h"
#include "support/system/file.h"
#include "support/system/page.h"

enum {
    STACK_WORDS = 1 << 15, /* searched above a stack pointer */
    MOST_STACKS = 8
};

enum {
    FIRST_BLOCKS = 4,
    MOST_BLOCKS = 256,
};

/* The thread lies mid-page, so that a hit mostly touches one page of stack, state and scratch. */
static uint64_t stack_size(const struct space *space)
{
    return page_round_up(space->agents->bundle->agent.stack_size) + page_size() / 4;
}

static uint64_t block_size(const struct space *space)
{
    return page_round_up(stack_size(space) + CONTEXT_BYTES + space->agents->bundle->agent.scratch_size);
}

uint64_t space_next_blocks_size(const struct space *space)
{
    uint64_t count = space->blocks.count < FIRST_BLOCKS ? FIRST_BLOCKS : space->blocks.count;
    return (count < MOST_BLOCKS ? count : MOST_BLOCKS) * block_size(space);
}

void space_take_blocks(struct space *space, uint64_t start)
{
    uint64_t size = space_next_blocks_size(space);
    vector_push(NULL, &space->batches, (struct extent){start, size});
    for (uint64_t place = start; place < start + size; place += block_size(space)) {
        vector_push(NULL, &space->blocks, place + stack_size(space));
        vector_push(NULL, &space->free_blocks, vector_last(&space->blocks));
    }
}

static void add_blocks(const struct thread *thread)
{
    struct space *space = thread->space;
    struct injection injection;
    if (!inject_begin(&injection, thread->tid, space->memory, agent_stub(space)))
        return;
    injection.program_maps_memory = true;
    int64_t start = inject_map(&injection, space_next_blocks_size(space), PROT_READ | PROT_WRITE);
    inject_end(&injection);
    if (start >= 0)
        space_take_blocks(space, (uint64_t)start);
}

static void give_up_worker(struct thread *thread)
{
    users_note_hits(thread);
    thread_abandon_hit(thread);
    if (thread->worker)
        vector_push(NULL, &thread->space->agents->free_workers, thread->worker);
    thread->worker = 0;
}

/* While threads keep starting, the news of those that have ended may wait behind theirs. */
static void take_back_from_ended(struct agents *agents)
{
    vector_each(space, &agents->spaces) {
        vector_each(thread, &(*space)->threads) {
            siginfo_t info = {0};
            if ((*thread)->worker &&
                waitid(P_PID, (id_t)(*thread)->tid, &info, WEXITED | WNOWAIT | WNOHANG | __WALL) == 0 &&
                info.si_pid && info.si_code != CLD_TRAPPED)
                give_up_worker(*thread);
        }
    }
}

static offset_t take_worker(struct agents *agents)
{
    uint32_t count = region_worker_count(&agents->memory->region);
    if (!agents->free_workers.count && count >= agents->workers_last_seen_alive + count / 8) {
        take_back_from_ended(agents);
        agents->workers_last_seen_alive = count - (uint32_t)agents->free_workers.count;
    }
    if (agents->free_workers.count)
        return agents->free_workers.items[--agents->free_workers.count];
    return region_add_worker(&agents->memory->region, agents->bundle->worker_size);
}

void space_note_trouble(struct space *space, const char *what, const char *why)
{
    if (!*space->trouble)
        snprintf(space->trouble, sizeof space->trouble, "%s: %s", what, why);
}

void space_write(struct space *space, uint64_t address, const void *from, size_t size)
{
    if (!tracee_write(space->memory, address, from, size) && errno != ESRCH)
        space_note_trouble(space, "cannot write to its memory", strerror(errno));
}

/* Another thread may have mapped a batch between the fork and our hearing of it. */
static void drop_missing_blocks(struct space *space, uint64_t kept_block)
{
    size_t kept = 0;
    vector_each(batch, &space->batches)
        if (tracee_read(space->memory, batch->address, &(char){0}, 1))
            space->batches.items[kept++] = *batch;
    space->batches.count = kept;
    kept = 0;
    vector_each(block, &space->blocks) {
        if (!tracee_read(space->memory, *block, &(char){0}, 1))
            continue;
        space->blocks.items[kept++] = *block;
        if (*block != kept_block)
            vector_push(NULL, &space->free_blocks, *block);
    }
    space->blocks.count = kept;
}

/* The child of a fork has its parent's agent, but is another process. */
static void set_up_copy(struct thread *thread)
{
    struct space *space = thread->space;
    space->is_new_copy = false;
    if (space->memory < 0)
        space->memory = inject_open_hidden_memory(thread->tid, agent_symbol(space, "agent_show_memory"),
                                                  &space->mappings);
    if (space->memory < 0) {
        if (tracee_exists(thread->tid))
            space_note_trouble(space, "its hits are skipped",
                               "it is not dumpable, and its seccomp filter leaves no way to its memory");
        return;
    }
    drop_missing_blocks(space, thread->block);
    mapping_inherit(thread);
    PROCESS_WRITE(space, pid, thread->pid);
    PROCESS_WRITE(space, is_barred, space->is_barred);
    PROCESS_WRITE(space, hooks_running, 0);
    borrowers_clear(space);
    request_give_clock(thread);
}

static void fill_block(const struct thread *thread)
{
    struct agent_thread block =
        agent_thread_for(thread->space, thread->block,
                         thread->worker + offsetof(struct worker, losses) + LOSS_REENTRY * sizeof(uint64_t));
    block.context.worker = thread->worker;
    block.pid = thread->pid;
    block.tid = thread->tid;
    if (thread->space->agents->bundle->needs & NEEDS_THREAD_NAME)
        tracee_name(thread->tid, block.name);
    space_write(thread->space, thread->block, &block, sizeof block);
}

/* A program sets its handlers up before it starts threads. */
static void look_at_actions(const struct thread *thread)
{
    struct injection injection;
    if (thread->space->threads.count == 2 && !thread->is_held &&
        inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space))) {
        signals_read_actions(&injection, thread->space);
        inject_end(&injection);
    }
}

void thread_set_up(struct thread *thread)
{
    struct space *space = thread->space;
    if (!space || !space->agent)
        return;
    if (space->is_new_copy)
        set_up_copy(thread);
    const struct thread *caller = thread->is_held ? space_choose_held(space) : thread;
    if (!thread->block && !space->free_blocks.count && caller)
        add_blocks(caller);
    if (!thread->block && space->free_blocks.count)
        thread->block = space->free_blocks.items[--space->free_blocks.count];
    thread->worker = thread->block && space->memory >= 0 && caller ? take_worker(space->agents) : 0;
    /* A worker that was another thread's has memory from anywhere in the pool. */
    if (thread->worker && !mapping_catch_up(caller)) {
        vector_push(NULL, &space->agents->free_workers, thread->worker);
        thread->worker = 0;
    }
    if (thread->worker)
        fill_block(thread);
    if (thread->worker && space->hides_actions)
        look_at_actions(thread);
    borrowers_point_at_block(thread, true);
}

static int keep_mappings(pid_t pid)
{
    return geteuid() ? mappings_keep(pid) : -1;
}

struct space *space_new(struct agents *agents, pid_t tid)
{
    struct space *space = arena_new(NULL, struct space);
    *space = (struct space){
        .agents = agents, .references = 1, .memory = tracee_open_memory(tid), .mappings = keep_mappings(tid)};
    char *path = arena_printf(NULL, "/proc/%d/exe", tid);
    stat(path, &space->program);
    vector_push(NULL, &agents->spaces, space);
    free(path);
    return space;
}

struct space *space_copy(const struct space *original, pid_t pid)
{
    struct space *space = arena_new(NULL, struct space);
    *space = (struct space){.agents = original->agents,
                            .references = 1,
                            .memory = tracee_open_memory(pid),
                            .mappings = keep_mappings(pid),
                            .agent = original->agent,
                            .process = original->process,
                            .mapped = original->mapped,
                            .is_new_copy = original->agent,
                            .is_barred = original->is_barred,
                            .has_left_root = original->has_left_root,
                            .hides_actions = original->hides_actions,
                            .program = original->program,
                            .gate = original->gate,
                            .former_block = original->former_block,
                            .lacks_plans = original->lacks_plans,
                            .is_pending = original->is_pending};
    memcpy(space->has_borrowers, original->has_borrowers, sizeof space->has_borrowers);
    vector_push(NULL, &space->agents->spaces, space);
    vector_each(batch, &original->batches)
        vector_push(NULL, &space->batches, *batch);
    vector_each(block, &original->blocks)
        vector_push(NULL, &space->blocks, *block);
    vector_each(module, &original->modules) {
        (*module)->references++;
        vector_push(NULL, &space->modules, *module);
    }
    return space;
}

void space_release(struct space *space)
{
    if (--space->references)
        return;
    struct agents *agents = space->agents;
    for (size_t i = agents->spaces.count; i-- > 0;)
        if (agents->spaces.items[i] == space)
            agents->spaces.items[i] = agents->spaces.items[--agents->spaces.count];
    vector_each(module, &space->modules)
        module_release(*module);
    free((void *)space->modules.items);
    free((void *)space->threads.items);
    free(space->batches.items);
    free(space->blocks.items);
    free(space->free_blocks.items);
    file_close(&space->memory);
    mappings_let_go(space->mappings);
    free(space);
}

/* A thread that ended inside a handler has left the worker busy, and perhaps locks taken. The next thread to
 * get the worker carries on with its shards and its ring. */
void thread_abandon_hit(const struct thread *thread)
{
    const struct agents *agents = thread->space->agents;
    offset_t offset = thread->worker;
    const struct region *region = &agents->memory->region;
    struct worker *worker = region_place(region, offset);
    if (offset && LOAD_ACQUIRE(worker->busy) != EPOCH_IDLE) {
        FETCH_AND_ADD(worker->losses[LOSS_KILLED], 1);
        for (uint64_t i = 0; i < agents->bundle->lock_count; i++) {
            uint64_t *lock = region_place(region, LOCKS_OFFSET + i * LOCK_BYTES);
            if (LOAD_ACQUIRE(*lock) == offset)
                STORE_RELEASE(*lock, 0);
        }
        STORE_RELEASE(worker->busy, EPOCH_IDLE);
    }
}

void thread_join(struct thread *thread, struct space *space)
{
    thread->space = space;
    space->references++;
    vector_push(NULL, &space->threads, thread);
}

void thread_leave(struct thread *thread)
{
    struct space *space = thread->space;
    if (!space)
        return;
    borrowers_forget(thread);
    free(thread->taken.items);
    give_up_worker(thread);
    if (thread->block)
        vector_push(NULL, &space->free_blocks, thread->block);
    for (size_t i = space->threads.count; i-- > 0;)
        if (space->threads.items[i] == thread)
            space->threads.items[i] = space->threads.items[--space->threads.count];
    space_release(space);
    *thread = (struct thread){.tid = thread->tid, .pid = thread->pid, .is_held = thread->is_held};
}

void thread_resume(const struct thread *thread, int signal)
{
    bool stops_at_calls = thread->interruption.is_watched || thread->stops_at_calls || thread->retry.frame;
    if (!signal && !stops_at_calls)
        inject_before_release(thread->tid);
    tracee_request(stops_at_calls ? PTRACE_SYSCALL : PTRACE_CONT, thread->tid, 0, (uint64_t)signal);
}

bool thread_is_in_hit(const struct thread *thread)
{
    struct agent_thread block;
    return thread->worker && tracee_read(thread->space->memory, thread->block, &block, sizeof block) &&
           (block.active == AGENT_BUSY || block.deferred >> AGENT_BORROWED_BIT & 1);
}

void thread_settle(struct thread *thread)
{
    if (!thread->space || !thread->space->agent || thread_is_in_hit(thread))
        return;
    deferral_release(thread);
    borrowers_point_at_block(thread, false);
}

bool thread_is_in_trampoline(const struct thread *thread)
{
    struct registers registers;
    if (!thread->space || !registers_get(thread->tid, &registers) || registers_call(&registers) >= 0)
        return false;
    vector_each(module, &thread->space->modules)
        if (trampolines_contain(&(*module)->trampolines, registers_pc(&registers)))
            return true;
    return false;
}

/* One in a system call is best, as it cannot be in a restartable sequence, which a detour would break. */
struct thread *space_choose_held(const struct space *space)
{
    struct thread *chosen = NULL;
    vector_each(thread, &space->threads) {
        struct registers registers;
        if (!(*thread)->is_held || !registers_get((*thread)->tid, &registers))
            continue;
        chosen = *thread;
        if (registers_call(&registers) >= 0)
            break;
    }
    return chosen;
}

static void move_word(const struct thread *thread, uint64_t start, const uint64_t *words, size_t index,
                      uint64_t (*move)(uint64_t address, void *data), void *data)
{
    uint64_t moved = move(words[index], data);
    if (moved != words[index])
        space_write(thread->space, start + index * sizeof *words, &moved, sizeof moved);
}

/* A signal frame on an alternate stack leads to the stack that it interrupted. */
static void move_frames(const struct thread *thread, uint64_t stack,
                        uint64_t (*move)(uint64_t address, void *data), void *data)
{
    uint64_t *words = memory_resize(NULL, STACK_WORDS * sizeof *words);
    for (int i = 0; i < MOST_STACKS && stack; i++) {
        uint64_t start = ROUND_UP(stack, sizeof *words);
        ssize_t size = process_vm_readv(thread->tid, &(struct iovec){words, STACK_WORDS * sizeof *words}, 1,
                                        &(struct iovec){(void *)start, STACK_WORDS * sizeof *words}, 1, 0);
        stack = 0;
        size_t count = size < 0 ? 0 : (size_t)size / sizeof *words;
        struct signal_frame frame;
        for (size_t next = 0; signal_frame_find(words, count, &next, &frame);) {
            move_word(thread, start, words, frame.pc_index, move, data);
            if (frame.return_index < count)
                move_word(thread, start, words, frame.return_index, move, data);
            if (!stack && frame.sp - start >= (uint64_t)size)
                stack = frame.sp;
        }
    }
    free(words);
}

void thread_move(const struct thread *thread, uint64_t (*move)(uint64_t address, void *data), void *data)
{
    struct registers registers;
    if (!registers_get(thread->tid, &registers))
        return;
    uint64_t moved = move(registers_pc(&registers), data);
    if (moved != registers_pc(&registers)) {
        registers_set_pc(&registers, moved);
        registers_set(thread->tid, &registers);
    }
    uint64_t slot = interruption_return_slot(thread, &registers);
    uint64_t way_back;
    if (slot && tracee_read(thread->space->memory, slot, &way_back, sizeof way_back)) {
        way_back = move(way_back, data);
        space_write(thread->space, slot, &way_back, sizeof way_back);
    }
    uint64_t stack = registers_sp(&registers);
    if (registers_pc(&registers) - thread->space->agent < thread->space->agents->bundle->agent.code.size &&
        thread_is_in_hit(thread))
        THREAD_READ(thread, target_stack, &stack);
    move_frames(thread, stack, move, data);
}
