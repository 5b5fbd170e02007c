#include "runtime/control/visits/look.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/tracee.h"
#include "support/system/file.h"

enum {
    NO_FRAME_POINTER = 1, /* which nothing can be read through, where 0 would end the stack */
    WORDS_BEFORE_LOCKS = 128,
};

void look_start(struct look *look, pid_t tid)
{
    look->visit.has_registers = look->has_paused = look->is_waiting = look->is_in_call = false;
    look->tid = tid;
    look->call = -1;
    look->refusal = 0;
}

bool look_read(struct look *look, void *into, uint64_t address, uint64_t size)
{
    for (uint64_t done = 0, count; done < size; done += count) {
        uint64_t offset = (address + done) % LOOK_BLOCK_BYTES;
        uint64_t start = address + done - offset;
        size_t slot = start / LOOK_BLOCK_BYTES % LOOK_BLOCKS;
        struct iovec here = {look->blocks[slot], LOOK_BLOCK_BYTES};
        struct iovec there = {(void *)start, LOOK_BLOCK_BYTES};
        if (look->addresses[slot] != start)
            look->addresses[slot] = process_vm_readv(look->tid, &here, 1, &there, 1, 0) > 0 ? start : 0;
        if (!look->addresses[slot])
            return false;
        count = size - done < LOOK_BLOCK_BYTES - offset ? size - done : LOOK_BLOCK_BYTES - offset;
        memcpy((char *)into + done, look->blocks[slot] + offset, count);
    }
    return true;
}

uint64_t look_count_switches(pid_t tid)
{
    return tracee_status(tid, "voluntary_ctxt_switches", 10);
}

static uint64_t find_thread_pointer(struct look *look)
{
    uint64_t locks = 0;
    size_t size;
    uint64_t words[WORDS_BEFORE_LOCKS];
    syscall(SYS_get_robust_list, look->tid, &locks, &size);
    return locks && look_read(look, words, locks - sizeof words, sizeof words)
               ? thread_pointer_among(words, WORDS_BEFORE_LOCKS, locks - sizeof words)
               : 0;
}

/* The line is "running", or has the call's number, any arguments, the stack pointer and the pc. */
static void look_without_pause(struct look *look)
{
    struct arena arena = {0};
    struct visited_thread *visit = &look->visit;
    memset(look->addresses, 0, sizeof look->addresses);
    look->switches = look_count_switches(look->tid);
    char *next =
        file_read_text(&arena, arena_printf(&arena, "/proc/%d/task/%d/syscall", look->tid, look->tid));
    look->is_waiting = next && *next && *next != 'r';
    look->call = look->is_waiting ? strtoll(next, &next, 10) : -1;
    visit->sp = visit->pc = visit->link = 0;
    while (look->is_waiting && *next == ' ') {
        visit->sp = visit->pc;
        visit->pc = strtoull(next + 1, &next, 16);
    }
    visit->frame_pointer = NO_FRAME_POINTER;
    visit->thread_pointer = find_thread_pointer(look);
    visit->has_registers = true;
    arena_free(&arena);
}

static bool pause_thread(struct look *look)
{
    if (look->has_paused)
        return false;
    look->has_paused = true;
    struct pause_report report = target_pause(look->target, look->tid);
    look->refusal = report.refusal;
    if (report.refusal)
        return false;
    memset(look->addresses, 0, sizeof look->addresses);
    look->call = report.was_waiting ? report.call : look->call;
    look->is_waiting |= report.was_waiting;
    look->is_in_call = report.call >= 0;
    look->visit = (struct visited_thread){
        look->visit.answer,   true, report.pc, report.sp, report.frame_pointer, report.link,
        report.thread_pointer};
    return true;
}

/* Where a running thread cannot be paused, its script's frames can still be read. */
void look_first(struct look *look, char state)
{
    if (state == 'R' && pause_thread(look))
        return;
    look_without_pause(look);
    if (!look->is_waiting || !look->visit.thread_pointer)
        look_closer(look, state);
}

bool look_if_moved(struct look *look)
{
    return !look->has_paused &&
           (tracee_state(look->tid) == 'R' || look_count_switches(look->tid) != look->switches) &&
           pause_thread(look);
}

/* A wait that no signal can end would not let it stop. */
bool look_closer(struct look *look, char state)
{
    return state != 'D' && pause_thread(look);
}

void look_end(struct look *look)
{
    if (look->has_paused)
        target_resume(look->target, look->tid);
}
