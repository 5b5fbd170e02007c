#include "runtime/inprocess/injection/inject.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/inprocess/agent.h"
#include "arch/order.h"
#include "support/system/clock.h"

/* The stop's code, or 0 if the thread has died. Its death is left for the main loop to collect. */
static int wait_for_stop(pid_t tid)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
            return 0;
        if (info.si_pid)
            return info.si_code == CLD_TRAPPED ? info.si_status : 0;
        struct timespec patience = clock_span(20 * MILLISECOND);
        if (sigtimedwait(&child, NULL, &patience) < 0 && tracee_is_zombie(tid))
            return 0;
    }
}

/* Runs to the next entry to or exit from a system call. Only stops can come between, as all else is blocked.
 */
static bool step(pid_t tid, bool *missed_stop)
{
    for (;;) {
        int code = tracee_request(PTRACE_SYSCALL, tid, 0, 0) ? wait_for_stop(tid) : 0;
        if (code == (SIGTRAP | 0x80))
            return true;
        if (code == SIGSTOP || (code >> 8 == PTRACE_EVENT_STOP && (code & 0xff) != SIGTRAP))
            *missed_stop = true;
        else if (code >> 8 != PTRACE_EVENT_STOP)
            return false;
    }
}

bool inject_finish_system_call(pid_t tid)
{
    bool missed_stop = false;
    return step(tid, &missed_stop);
}

/* Runs a rewound thread to the entry of its call. Signals wait until then, and so interrupt that call. */
static bool enter_call(pid_t tid, bool *missed_stop, bool *missed_request)
{
    uint64_t mask = tracee_get_mask(tid);
    for (int signal = 0;;) {
        int code = tracee_request(PTRACE_SYSCALL, tid, 0, (uint64_t)signal) ? wait_for_stop(tid) : 0;
        bool is_event = code >> 8;
        if (!code || code == (SIGTRAP | 0x80)) {
            tracee_set_mask(tid, mask);
            return code;
        }
        *missed_stop |= code == SIGSTOP || (is_event && (code & 0xff) != SIGTRAP);
        *missed_request |= is_event;
        /* One that is blocked by now goes back to its queue. */
        signal = is_event || code == SIGSTOP ? 0 : code;
        if (signal)
            tracee_set_mask(tid, UINT64_MAX);
    }
}

void inject_before_release(pid_t tid)
{
    struct registers registers;
    if (!THREAD_IS_REWOUND_EARLY || !registers_get(tid, &registers) || !registers_are_rewound(&registers) ||
        !tracee_has_handler_due(tid))
        return;
    bool missed_stop = false;
    bool missed_request = false;
    enter_call(tid, &missed_stop, &missed_request);
    if (missed_request)
        tracee_request(PTRACE_INTERRUPT, tid, 0, 0);
    if (missed_stop)
        syscall(SYS_tkill, tid, SIGSTOP);
}

/* The call ends at once, and says how it is to go on. */
static bool reveal_restart(struct injection *injection)
{
    pid_t tid = injection->tid;
    return enter_call(tid, &injection->missed_stop, &(bool){false}) &&
           tracee_request(PTRACE_INTERRUPT, tid, 0, 0) && step(tid, &injection->missed_stop) &&
           registers_get(tid, &injection->found);
}

/* The last page of a code segment, or of the vDSO, usually ends in zeros that nothing uses. */
static uint64_t find_spare_code(pid_t tid, int memory)
{
    static const char ZEROS[2 * STUB_ROOM];
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, tid);
    uint64_t found = 0;
    for (size_t i = mappings.count; i-- > 0 && !found;) {
        char tail[sizeof ZEROS];
        const struct mapping *mapping = &mappings.items[i];
        if (mapping->is_executable && (mapping->inode || strcmp(mapping->path, "[vdso]") == 0) &&
            tracee_read(memory, mapping->end - sizeof tail, tail, sizeof tail) &&
            memcmp(tail, ZEROS, sizeof tail) == 0 &&
            tracee_write(memory, mapping->end - STUB_ROOM, stub_code, stub_size()))
            found = mapping->end - STUB_ROOM;
    }
    arena_free(&arena);
    return found;
}

static struct registers aimed_at_call(const struct injection *injection, const uint64_t *call)
{
    struct registers registers = injection->saved;
    stub_aim_at_call(&registers, injection->stub, injection->frame, call);
    return registers;
}

static bool take_over(struct injection *injection, pid_t tid, int memory, uint64_t stub)
{
    injection->obstacle = "it has ended";
    if (!registers_get(tid, &injection->found) ||
        (registers_hide_restart(&injection->found) && !reveal_restart(injection)))
        return false;
    if (THREAD_CALLS_CHANGE_VECTORS && registers_call(&injection->found) < 0) {
        injection->vectors = arena_new(&injection->arena, struct vector_registers);
        vector_registers_get(tid, injection->vectors);
    }
    /* The kernel would restart an interrupted system call on its way out of this stop. The stub has to do
     * without. */
    injection->saved = injection->found;
    registers_leave_call(&injection->saved);
    injection->saved_mask = tracee_get_mask(tid);
    struct stub_frame frame = stub_frame_for(tid, &injection->saved, injection->saved_mask);
    injection->scratch = frame.scratch;
    injection->frame = frame.address;
    injection->obstacle = "its stack cannot be written to";
    if (!frame.size || !tracee_write(memory, frame.address, frame.words, frame.size))
        return false;
    injection->obstacle = "its code has no unused bytes to load the agent from, or cannot be written to";
    injection->stub = stub ? stub : find_spare_code(tid, memory);
    /* The mask changes only once the thread is bound for the code that restores it. */
    struct registers registers = aimed_at_call(injection, (const uint64_t[7]){SYS_getpid});
    if (!injection->stub || !registers_set(tid, &registers))
        return false;
    tracee_set_mask(tid, UINT64_MAX);
    return true;
}

bool inject_begin_at_next_call(struct injection *injection, pid_t tid)
{
    *injection = (struct injection){.tid = tid, .memory = -1, .saved_mask = tracee_get_mask(tid)};
    tracee_set_mask(tid, UINT64_MAX);
    bool ok = step(tid, &injection->missed_stop) && registers_get(tid, &injection->saved);
    if (ok) {
        registers_postpone_call(&injection->saved);
        injection->found = injection->saved;
        injection->stub = registers_pc(&injection->saved);
        injection->frame = registers_sp(&injection->saved);
        ok = registers_set(tid, &injection->saved) && step(tid, &injection->missed_stop);
    }
    if (!ok)
        tracee_set_mask(tid, injection->saved_mask);
    return ok;
}

static uint32_t *unseen_thread;

void inject_announce_in(uint32_t *word)
{
    unseen_thread = word;
}

static void announce(pid_t tid)
{
    if (unseen_thread)
        STORE_RELEASE(*unseen_thread, (uint32_t)tid);
}

bool inject_last_call(struct injection *injection, const uint64_t *call)
{
    struct registers registers = aimed_at_call(injection, call);
    announce(0);
    tracee_set_mask(injection->tid, injection->saved_mask);
    return registers_set(injection->tid, &registers);
}

bool inject_begin(struct injection *injection, pid_t tid, int memory, uint64_t stub)
{
    *injection = (struct injection){
        .tid = tid, .memory = memory, .stub_is_borrowed = !stub, .obstacle = "it is in strict seccomp mode"};
    injection->has_unknown_filters = !seccomp_read(&injection->arena, tid, &injection->filters);
    if ((!injection->has_unknown_filters || !seccomp_is_strict(tid)) &&
        take_over(injection, tid, memory, stub)) {
        announce(tid);
        return true;
    }
    arena_free(&injection->arena);
    return false;
}

int inject_open_hidden_memory(pid_t tid, uint64_t function, int *mappings)
{
    struct registers found;
    uint64_t mask = tracee_get_mask(tid);
    if (seccomp_is_stricter_than_ours(tid) || !registers_get(tid, &found))
        return -1;
    struct registers aimed = found;
    stub_aim_at_show_memory(&aimed, function, mask);
    if (!registers_set(tid, &aimed))
        return -1;
    tracee_set_mask(tid, UINT64_MAX);
    int memory = -1;
    bool missed_stop = false;
    /* Into and out of each of two calls */
    for (int stop = 1; stop <= 4 && step(tid, &missed_stop); stop++) {
        memory = stop == 2 ? tracee_open_memory(tid) : memory;
        *mappings = stop == 2 ? mappings_keep(tid) : *mappings;
    }
    tracee_set_mask(tid, mask);
    registers_set(tid, &found);
    if (missed_stop)
        syscall(SYS_tkill, tid, SIGSTOP);
    return memory;
}

/* A function must not wait for a lock, since the thread that has it is held too. At its entry to such a call,
 * this makes the call fail at once. */
static bool cancel_wait(const struct injection *injection)
{
    enum {
        OPERATION = 1,
        EXPECTED_VALUE = 2
    };
    struct registers registers;
    if (!registers_get(injection->tid, &registers) || registers_call(&registers) != SYS_futex)
        return false;
    int command = (int)registers_call_argument(&registers, OPERATION) & FUTEX_CMD_MASK;
    registers_set_call_argument(&registers, EXPECTED_VALUE,
                                ~registers_call_argument(&registers, EXPECTED_VALUE));
    return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           registers_set(injection->tid, &registers);
}

/* Runs until the stub has made its system call. */
static int64_t run_from(struct injection *injection, struct registers registers)
{
    bool is_function = registers_pc(&registers) != injection->stub;
    injection->is_gone = injection->is_gone || !registers_set(injection->tid, &registers);
    while (!injection->is_gone && registers_pc(&registers) != stub_pc_after_call(injection->stub)) {
        injection->is_gone = !step(injection->tid, &injection->missed_stop);
        bool is_abandoned = is_function && cancel_wait(injection);
        injection->is_gone = injection->is_gone || !step(injection->tid, &injection->missed_stop) ||
                             !registers_get(injection->tid, &registers);
        if (is_abandoned && !injection->is_gone) {
            registers = injection->saved;
            stub_aim_past_function(&registers, injection->stub, injection->frame);
            injection->is_gone = !registers_set(injection->tid, &registers);
        }
    }
    return injection->is_gone ? -ESRCH : registers_call_result(&registers);
}

int64_t inject_call(struct injection *injection, const uint64_t *call)
{
    if (injection->has_unknown_filters &&
        !(injection->program_maps_memory && (call[0] == SYS_mmap || call[0] == SYS_munmap)))
        return -EPERM;
    return seccomp_tolerates(&injection->filters, call, stub_pc_after_call(injection->stub))
               ? run_from(injection, aimed_at_call(injection, call))
               : -EPERM;
}

int64_t inject_map(struct injection *injection, uint64_t size, uint64_t protection)
{
    return INJECT(injection, SYS_mmap, 0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                  UINT64_MAX, 0);
}

void inject_function(struct injection *injection, uint64_t function)
{
    struct vector_registers vectors;
    vector_registers_get(injection->tid, &vectors);
    struct registers registers = injection->saved;
    stub_aim_at_function(&registers, injection->stub, injection->frame, function);
    run_from(injection, registers);
    vector_registers_set(injection->tid, &vectors);
}

bool inject_can_signal(const struct injection *injection)
{
    _Static_assert(LOADER_SIGNAL == SIGURG, "its default must be to do nothing");
    return !unseen_thread && !(injection->saved_mask & signal_bit(LOADER_SIGNAL)) &&
           !seccomp_is_on(injection->tid);
}

/* A new program has no handlers. So the signal does nothing if the supervisor dies, and nor would one from
 * elsewhere that it merges with. */
static bool run_to_signal(struct injection *injection, int signal)
{
    for (;;) {
        int code = tracee_request(PTRACE_CONT, injection->tid, 0, 0) ? wait_for_stop(injection->tid) : 0;
        if (code == signal)
            return true;
        if (code == SIGSTOP || (code >> 8 == PTRACE_EVENT_STOP && (code & 0xff) != SIGTRAP))
            injection->missed_stop = true;
        else if (code >> 8 != PTRACE_EVENT_STOP)
            return false;
    }
}

bool inject_batch(struct injection *injection, uint64_t function, uint64_t place, struct batch *batch,
                  int64_t results[BATCH_CALLS])
{
    _Static_assert(BATCH_CALLS * sizeof *results <= STUB_SCRATCH_BYTES, "the results must fit");
    struct registers registers = injection->saved;
    stub_aim_at_function(&registers, injection->stub, injection->frame, function);
    registers_set_call_argument(&registers, 0, place);
    registers_set_call_argument(&registers, 1, injection->scratch);
    batch->signals = signal_bit(LOADER_SIGNAL);
    if (injection->is_gone || !tracee_write(injection->memory, place, batch, sizeof *batch) ||
        syscall(SYS_tkill, injection->tid, LOADER_SIGNAL) != 0)
        return false;
    injection->is_gone =
        !registers_set(injection->tid, &registers) || !run_to_signal(injection, LOADER_SIGNAL);
    tracee_set_mask(injection->tid, UINT64_MAX);
    return !injection->is_gone &&
           tracee_read(injection->memory, injection->scratch, results, batch->count * sizeof *results);
}

void inject_end(struct injection *injection)
{
    static const char ZEROS[STUB_ROOM];
    announce(0);
    /* Whether an interrupted call starts again depends on the signals that have come meanwhile. The kernel
     * decides that only if it has a reason to look at signals, and a request to stop is one. */
    if (registers_pc(&injection->found) != registers_pc(&injection->saved))
        tracee_request(PTRACE_INTERRUPT, injection->tid, 0, 0);
    tracee_set_mask(injection->tid, injection->saved_mask);
    registers_set(injection->tid, &injection->found);
    if (injection->vectors)
        vector_registers_set(injection->tid, injection->vectors);
    /* A stub that stays lies where nothing runs, and only keeps that place from being borrowed again. */
    if (injection->stub_is_borrowed && !tracee_write(injection->memory, injection->stub, ZEROS, sizeof ZEROS))
        injection->obstacle = "its code cannot be written to";
    arena_free(&injection->arena);
    if (injection->missed_stop)
        syscall(SYS_tkill, injection->tid, SIGSTOP);
}
