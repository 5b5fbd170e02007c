/* Threads whose program has its own use for the register that leads to their block, as Wine has for gs.
 *
 * A trampoline notices that before it writes anything. The agent then finds the block in its process's list
 * of borrowers, and borrows the register for the length of the hit. */
#include "runtime/inprocess/space.h"

/* A block points to itself. One may be left from an earlier run. */
bool borrowers_is_block(const struct space *space, uint64_t base)
{
    vector_each(batch, &space->batches)
        if (base - batch->address < batch->size)
            return true;
    uint64_t self;
    return (space->process && base == PROCESS_FIELD(space, spare)) ||
           (tracee_read(space->memory, base + AGENT_SELF, &self, sizeof self) && self == base);
}

static void write_entry(struct space *space, size_t number, uint64_t thread_pointer, uint64_t block)
{
    uint64_t address = PROCESS_FIELD(space, borrowers) + number * sizeof(struct borrower);
    space->borrowers.items[number] = (struct borrower){thread_pointer, block};
    space_write(space, address + offsetof(struct borrower, block), &block, sizeof block);
    space_write(space, address, &thread_pointer, sizeof thread_pointer);
}

#define NO_THREAD UINT64_MAX

/* The entry for this pointer, which may be that of a thread that has ended, or else a free one. */
static size_t place_for(const struct space *space, uint64_t thread_pointer)
{
    size_t place = space->borrowers.count;
    for (size_t i = 0; i < space->borrowers.count; i++) {
        if (space->borrowers.items[i].thread_pointer == thread_pointer)
            return i;
        place = space->borrowers.items[i].thread_pointer == NO_THREAD ? i : place;
    }
    return place;
}

static void list_borrower(const struct thread *thread, uint64_t thread_pointer)
{
    struct space *space = thread->space;
    struct borrower entry = {thread_pointer, thread->worker ? thread->block : 0};
    size_t place = place_for(space, thread_pointer);
    if (place == AGENT_BORROWERS)
        return;
    if (place == space->borrowers.count)
        vector_push(NULL, &space->borrowers, (struct borrower){NO_THREAD, 0});
    if (space->borrowers.items[place].thread_pointer == entry.thread_pointer &&
        space->borrowers.items[place].block == entry.block)
        return;
    write_entry(space, place, entry.thread_pointer, entry.block);
    PROCESS_WRITE(space, borrower_count, space->borrowers.count);
}

void borrowers_point_at_block(const struct thread *thread, bool is_new)
{
    struct registers registers;
    uint64_t own = thread->worker ? thread->block : PROCESS_FIELD(thread->space, spare);
    if (!registers_get(thread->tid, &registers) || registers_block(&registers) == own)
        return;
    if ((is_new && !registers_block(&registers)) ||
        borrowers_is_block(thread->space, registers_block(&registers)))
        thread_set_block(thread->tid, own);
    else
        list_borrower(thread, registers_thread_pointer(&registers));
}

void borrowers_forget(const struct thread *thread)
{
    struct space *space = thread->space;
    for (size_t i = 0; thread->block && i < space->borrowers.count; i++)
        if (space->borrowers.items[i].block == thread->block)
            write_entry(space, i, NO_THREAD, 0);
}

void borrowers_restore(const struct thread *thread)
{
    struct registers registers;
    if (registers_get(thread->tid, &registers) &&
        borrowers_is_block(thread->space, registers_block(&registers)))
        thread_set_block(thread->tid, thread->space->former_block);
}
