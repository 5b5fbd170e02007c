#include "runtime/inprocess/inject.h"

#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/system/clock.h"

enum {
    STUB_ROOM = 80,
    SYSCALL_LENGTH = 2,
    /* The kernel's own codes for a system call that is to be restarted. */
    RESTART_FIRST = 512,
    RESTART_BLOCK = 516,
};

struct saved_frame {
    uint64_t mask;
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, flags, rip;
};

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

/* The last page of a code segment, or of the vDSO, usually ends in zeros that nothing uses. */
static uint64_t find_spare_code(pid_t tid, int memory)
{
    static const char ZEROS[2 * STUB_ROOM];
    struct arena arena = {0};
    mapping_list mappings = tracee_mappings(&arena, tid);
    uint64_t found = 0;
    for (size_t i = mappings.count; i-- > 0 && !found;) {
        char tail[sizeof ZEROS];
        const struct mapping *mapping = &mappings.items[i];
        if (mapping->is_executable && (mapping->inode || strcmp(mapping->path, "[vdso]") == 0) &&
            tracee_read(memory, mapping->end - sizeof tail, tail, sizeof tail) &&
            memcmp(tail, ZEROS, sizeof tail) == 0 &&
            tracee_write(memory, mapping->end - STUB_ROOM, inject_stub,
                         (size_t)(inject_stub_end - inject_stub)))
            found = mapping->end - STUB_ROOM;
    }
    arena_free(&arena);
    return found;
}

/* The kernel would restart an interrupted system call on its way out of this stop. The stub has to do
 * without. */
static void arrange_restart(struct user_regs_struct *registers)
{
    int64_t error = -(int64_t)registers->rax;
    if ((int64_t)registers->orig_rax >= 0 && error >= RESTART_FIRST && error <= RESTART_BLOCK) {
        registers->rax = error == RESTART_BLOCK ? SYS_restart_syscall : registers->orig_rax;
        registers->rip -= SYSCALL_LENGTH;
    }
    registers->orig_rax = UINT64_MAX;
}

static bool aim(const struct injection *injection, uint64_t entry, const uint64_t *call)
{
    struct user_regs_struct registers = injection->saved;
    registers.rip = entry;
    registers.rsp = injection->frame;
    registers.rax = call[0];
    registers.rdi = call[1];
    registers.rsi = call[2];
    registers.rdx = call[3];
    registers.r10 = call[4];
    registers.r8 = call[5];
    registers.r9 = call[6];
    return tracee_set_registers(injection->tid, &registers);
}

bool inject_begin(struct injection *injection, pid_t tid, int memory, uint64_t stub)
{
    *injection = (struct injection){.tid = tid, .memory = memory, .stub_is_borrowed = !stub};
    struct user_regs_struct *saved = &injection->saved;
    if (!tracee_get_registers(tid, saved))
        return false;
    injection->found = *saved;
    arrange_restart(saved);
    injection->saved_mask = tracee_get_mask(tid);
    struct saved_frame frame = {injection->saved_mask,
                                saved->rax,
                                saved->rbx,
                                saved->rcx,
                                saved->rdx,
                                saved->rsi,
                                saved->rdi,
                                saved->r8,
                                saved->r9,
                                saved->r10,
                                saved->r11,
                                saved->eflags,
                                saved->rip};
    injection->scratch = saved->rsp - INJECT_RED_ZONE - INJECT_SCRATCH_BYTES;
    injection->frame = injection->scratch - sizeof frame;
    if (!tracee_write(memory, injection->frame, &frame, sizeof frame))
        return false;
    injection->stub = stub ? stub : find_spare_code(tid, memory);
    /* The mask changes only once the thread is bound for the code that restores it. */
    if (!injection->stub || !aim(injection, injection->stub, (const uint64_t[7]){SYS_getpid}))
        return false;
    tracee_set_mask(tid, UINT64_MAX);
    return true;
}

/* A function must not wait for a lock, since the thread that has it is held too. At its entry to such a call,
 * this makes the call fail at once. */
static bool cancel_wait(const struct injection *injection)
{
    struct user_regs_struct registers;
    if (!tracee_get_registers(injection->tid, &registers) || registers.orig_rax != SYS_futex)
        return false;
    int command = (int)registers.rsi & FUTEX_CMD_MASK;
    registers.rdx = ~registers.rdx;
    return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           tracee_set_registers(injection->tid, &registers);
}

/* Runs until the stub has made its system call, or a function has had to be abandoned. */
static int64_t run_from(struct injection *injection, uint64_t entry, const uint64_t *call)
{
    struct user_regs_struct registers = {0};
    injection->is_gone = injection->is_gone || !aim(injection, entry, call);
    bool is_abandoned = false;
    while (!injection->is_gone && !is_abandoned && registers.rip != injection->stub + SYSCALL_LENGTH) {
        injection->is_gone = !step(injection->tid, &injection->missed_stop);
        is_abandoned = entry != injection->stub && cancel_wait(injection);
        injection->is_gone = injection->is_gone || !step(injection->tid, &injection->missed_stop) ||
                             !tracee_get_registers(injection->tid, &registers);
    }
    return injection->is_gone ? -ESRCH : (int64_t)registers.rax;
}

int64_t inject_call(struct injection *injection, const uint64_t *call)
{
    return seccomp_tolerates(&injection->filters, call, injection->stub + SYSCALL_LENGTH)
               ? run_from(injection, injection->stub, call)
               : -EPERM;
}

int64_t inject_map(struct injection *injection, uint64_t size, uint64_t protection)
{
    return INJECT(injection, SYS_mmap, 0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                  UINT64_MAX, 0);
}

void inject_function(struct injection *injection, uint64_t function)
{
    enum {
        MOST_STATE_BYTES = 16384
    };
    char state[MOST_STATE_BYTES];
    struct iovec vectors = {state, sizeof state};
    uint64_t kind = NT_X86_XSTATE;
    if (!tracee_request(PTRACE_GETREGSET, injection->tid, kind, (uint64_t)&vectors))
        tracee_request(PTRACE_GETREGSET, injection->tid, kind = NT_PRFPREG, (uint64_t)&vectors);
    run_from(injection, injection->stub + ((uintptr_t)inject_stub_call - (uintptr_t)inject_stub),
             (const uint64_t[7]){function});
    tracee_request(PTRACE_SETREGSET, injection->tid, kind, (uint64_t)&vectors);
}

void inject_end(struct injection *injection)
{
    static const char ZEROS[STUB_ROOM];
    /* Whether an interrupted call starts again depends on the signals that have come meanwhile. The kernel
     * decides that only if it has a reason to look at signals, and a request to stop is one. */
    if (injection->found.rip != injection->saved.rip)
        tracee_request(PTRACE_INTERRUPT, injection->tid, 0, 0);
    tracee_set_mask(injection->tid, injection->saved_mask);
    tracee_set_registers(injection->tid, &injection->found);
    if (injection->stub_is_borrowed)
        tracee_write(injection->memory, injection->stub, ZEROS, sizeof ZEROS);
    if (injection->missed_stop)
        syscall(SYS_tkill, injection->tid, SIGSTOP);
}
