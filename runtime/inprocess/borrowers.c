/* How a thread finds its block.
 *
 * Where the machine has a spare register, that points to it. A program may have its own use for the register,
 * as Wine has for gs. A trampoline notices that before it writes anything. The agent then finds the block in
 * its process's list of *borrowers*, by the thread pointer, and borrows the register for the length of the
 * hit.
 *
 * Without a spare register, every thread is a borrower. One that has no thread pointer is given its block's
 * address as one, so that it can be told from the others. */
#include "runtime/inprocess/space.h"

/* A block points to itself. One may be left from an earlier run. */
bool borrowers_is_block(const struct space *space, uint64_t base)
{
    vector_each(batch, &space->batches)
        if (base - batch->address < batch->size)
            return true;
    uint64_t self;
    return (space->process && base == PROCESS_FIELD(space, spare)) ||
           (THREAD_HAS_BLOCK_REGISTER && tracee_read(space->memory, base + AGENT_SELF, &self, sizeof self) &&
            self == base);
}

static uint64_t entry_address(const struct space *space, uint64_t place)
{
    return space->process + BORROWERS_OFFSET + place % AGENT_BORROWERS * sizeof(struct borrower);
}

static uint64_t key_at(const struct space *space, uint64_t place)
{
    uint64_t key = BORROWER_NEVER_USED;
    tracee_read(space->memory, entry_address(space, place), &key, sizeof key);
    return key;
}

/* The place that has this key, or else one for it. False if the list is full. */
static bool find_place(const struct space *space, uint64_t key, uint64_t *found)
{
    bool has_place = false;
    uint64_t home = borrower_home(key);
    for (uint64_t place = home; place < home + AGENT_BORROWERS; place++) {
        uint64_t other = key_at(space, place);
        if (other == key || (!has_place && other <= BORROWER_GONE)) {
            *found = place % AGENT_BORROWERS;
            has_place = true;
        }
        if (other == key || other == BORROWER_NEVER_USED)
            break;
    }
    return has_place;
}

static void write_entry(struct space *space, struct borrower entry)
{
    uint64_t place;
    if (!find_place(space, entry.key, &place))
        return;
    space->has_borrowers[place / BORROWERS_PER_SPAN] = true;
    space_write(space, entry_address(space, place) + offsetof(struct borrower, block), &entry.block,
                sizeof entry.block);
    space_write(space, entry_address(space, place), &entry.key, sizeof entry.key);
}

static void remove_entry(struct space *space, uint64_t key)
{
    uint64_t place;
    if (!find_place(space, key, &place))
        return;
    key = key_at(space, place + 1) == BORROWER_NEVER_USED ? BORROWER_NEVER_USED : BORROWER_GONE;
    space_write(space, entry_address(space, place), &key, sizeof key);
}

/* What the list has for a thread whose hits are to be skipped. */
static uint64_t no_block(const struct space *space)
{
    return THREAD_HAS_BLOCK_REGISTER ? 0 : PROCESS_FIELD(space, spare);
}

/* Threads with one thread pointer cannot be told apart, so while more than one of them can run, none has a
 * block. */
static void review_key(struct space *space, uint64_t key)
{
    const struct thread *chosen = NULL;
    bool is_shared = false;
    vector_each(item, &space->threads) {
        const struct thread *thread = *item;
        if (thread->listed.key != key)
            continue;
        if (!chosen || (thread->stands_in && !chosen->stands_in) || tracee_is_exiting(chosen->tid))
            chosen = thread;
        else if (thread->stands_in == chosen->stands_in && !tracee_is_exiting(thread->tid))
            is_shared = true;
    }
    uint64_t untold = THREAD_HAS_BLOCK_REGISTER ? 0 : PROCESS_FIELD(space, untold);
    if (chosen)
        write_entry(space, (struct borrower){key, is_shared ? untold : chosen->listed.block});
    else
        remove_entry(space, key);
}

static void list_as(struct thread *thread, struct borrower entry)
{
    struct borrower former = thread->listed;
    thread->listed = entry;
    if (former.key && former.key != entry.key)
        review_key(thread->space, former.key);
    if (entry.key && (former.key != entry.key || former.block != entry.block))
        review_key(thread->space, entry.key);
}

/* A Go program without cgo makes no use of its thread pointer. If it is position-independent, the loader has
 * set one all the same, which each new thread inherits. */
static bool has_unused_pointer(const struct thread *thread, uint64_t pointer)
{
    bool is_inherited = false;
    vector_each(other, &thread->space->threads)
        is_inherited |= *other != thread && (*other)->listed.key == borrower_key(pointer);
    if (THREAD_HAS_BLOCK_REGISTER || thread->stands_in || !is_inherited)
        return false;
    return process_is_written_in_go(thread->tid);
}

void borrowers_point_at_block(struct thread *thread, bool is_new)
{
    struct registers registers;
    uint64_t own = thread->worker ? thread->block : PROCESS_FIELD(thread->space, spare);
    if (!registers_get(thread->tid, &registers))
        return;
    uint64_t base = registers_block(&registers);
    bool is_free = base == own || (is_new && !base) || borrowers_is_block(thread->space, base);
    if (!is_free && is_new && has_unused_pointer(thread, base)) {
        thread->space->former_block = base;
        is_free = true;
    }
    if (is_free && base != own)
        thread_set_block(thread->tid, own);
    if (!is_free || !THREAD_HAS_BLOCK_REGISTER)
        list_as(thread, (struct borrower){borrower_key(is_free ? own : registers_thread_pointer(&registers)),
                                          thread->worker ? own : no_block(thread->space)});
}

void borrowers_after_vfork(struct thread *parent)
{
    if (!parent->listed.key)
        return;
    vector_each(child, &parent->space->threads)
        if (*child != parent && (*child)->stands_in && (*child)->listed.key == parent->listed.key)
            list_as(*child, (struct borrower){0});
}

void borrowers_switch_off(struct thread *thread)
{
    struct registers registers;
    if (!thread->worker || !registers_get(thread->tid, &registers))
        return;
    if (registers_block(&registers) == thread->block && THREAD_HAS_BLOCK_REGISTER)
        thread_set_block(thread->tid, PROCESS_FIELD(thread->space, spare));
    list_as(thread, (struct borrower){thread->listed.key, no_block(thread->space)});
    /* Nobody will hear of the threads that it starts. */
    PROCESS_WRITE(thread->space, has_strangers, true);
}

bool borrowers_may_be_heir(const struct thread *thread, const struct registers *registers)
{
    return THREAD_HAS_BLOCK_REGISTER
               ? registers_block(registers) == thread->block
               : !thread->listed.key || thread->listed.key == borrower_key(registers_block(registers));
}

void borrowers_note_end(const struct thread *thread)
{
    if (thread->listed.key)
        review_key(thread->space, thread->listed.key);
}

void borrowers_forget(struct thread *thread)
{
    list_as(thread, (struct borrower){0});
}

void borrowers_clear(struct space *space)
{
    static const struct borrower NONE[BORROWERS_PER_SPAN];
    for (size_t i = 0; i < COUNT_OF(space->has_borrowers); i++) {
        if (space->has_borrowers[i])
            space_write(space, entry_address(space, i * BORROWERS_PER_SPAN), NONE, sizeof NONE);
        space->has_borrowers[i] = false;
    }
}

void borrowers_restore(struct thread *thread)
{
    struct registers registers;
    borrowers_forget(thread);
    if (registers_get(thread->tid, &registers) &&
        borrowers_is_block(thread->space, registers_block(&registers)))
        thread_set_block(thread->tid, thread->space->former_block);
}
