/* Which system call a stopped thread is in, which arm64's kernel mostly keeps to itself.
 *
 * x0 is both a call's first argument and its result, and the kernel's copy of the argument is not among the
 * registers. And before a thread stops for a signal or on request, the kernel forgets the call's number. If
 * it may restart the call, it also *rewinds* the thread: it puts back the argument and the pc. So at such a
 * stop, only the code around the pc tells of a call. */
#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <linux/ptrace.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/arm64/threads/layout.h"
#include "support/system/file.h"

#define SVC UINT32_C(0xd4000001)

enum {
    NO_CALL = -1,
    /* The kernel's own codes for a system call that is to be restarted. */
    RESTART_IF_ALLOWED = 512,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_WITH_REST = 516,
    ENDED_ROWS = 512,
    ENDED_WAYS = 8,
};

/* A thread that has come back from a handler looks just like one that is leaving the call which the handler
 * has interrupted, and so does one that we have used for calls of our own. So the latest calls that are over
 * are kept. */
static struct ended_call {
    pid_t tid;
    uint64_t pc, sp, result;
    uint64_t first;    /* argument */
    uint64_t switches; /* how often the thread had given up its CPU, at its last stop there */
} ended_calls[ENDED_ROWS][ENDED_WAYS];

static enum call_state state_of(const struct registers *registers)
{
    return (enum call_state)registers->words[WORD_CALL_STATE];
}

static bool is_restart(int64_t result)
{
    return result <= -RESTART_IF_ALLOWED && result >= -RESTART_WITH_REST;
}

static bool set_number(pid_t tid, int64_t number)
{
    return thread_put_set(tid, NT_ARM_SYSTEM_CALL, &(int){(int)number}, sizeof(int));
}

/* ptrace gives a call's arguments in a stop that seccomp has caused, and goes by the stop's code to tell. */
static bool read_first_argument(pid_t tid, struct registers *registers)
{
    siginfo_t own;
    struct ptrace_syscall_info call = {0};
    if (!thread_request(PTRACE_GETSIGINFO, tid, 0, (uint64_t)&own))
        return false;
    siginfo_t disguised = own;
    disguised.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
    thread_request(PTRACE_SETSIGINFO, tid, 0, (uint64_t)&disguised);
    thread_request(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, (uint64_t)&call);
    thread_request(PTRACE_SETSIGINFO, tid, 0, (uint64_t)&own);
    registers->words[WORD_FIRST_ARGUMENT] = call.seccomp.args[0];
    return call.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

static uint64_t count_switches(pid_t tid)
{
    static const char LABEL[] = "\nvoluntary_ctxt_switches:";
    struct arena arena = {0};
    const char *text = file_read_text(&arena, arena_printf(&arena, "/proc/%d/status", tid));
    const char *line = text ? strstr(text, LABEL) : NULL;
    uint64_t count = line ? strtoull(line + strlen(LABEL), NULL, 10) : 0;
    arena_free(&arena);
    return count;
}

static struct ended_call *find_ended(pid_t tid, uint64_t pc, uint64_t sp)
{
    struct ended_call *row = ended_calls[tid % ENDED_ROWS];
    for (struct ended_call *call = row; call < row + ENDED_WAYS; call++)
        if (call->tid == tid && call->pc == pc && call->sp == sp)
            return call;
    return NULL;
}

/* A handler turns a rewound call into one that has failed. */
void thread_note_call_over(pid_t tid, const struct registers *registers)
{
    bool is_rewound = registers_are_rewound(registers);
    uint64_t pc = registers_pc(registers) + (is_rewound ? INSTRUCTION_BYTES : 0);
    struct ended_call *row = ended_calls[tid % ENDED_ROWS];
    const struct ended_call *old = find_ended(tid, pc, registers_sp(registers));
    memmove(row + 1, row, (old ? (size_t)(old - row) : ENDED_WAYS - 1) * sizeof *row);
    *row = (struct ended_call){tid,
                               pc,
                               registers_sp(registers),
                               is_rewound ? (uint64_t)-EINTR : registers->words[SAVED_X0],
                               registers->words[WORD_FIRST_ARGUMENT],
                               count_switches(tid)};
}

/* The same call has been made afresh only if the kernel has its argument again, and the thread has slept. */
static bool has_ended(pid_t tid, const struct registers *registers)
{
    struct ended_call *call = find_ended(tid, registers_pc(registers), registers_sp(registers));
    if (!call || call->result != registers->words[SAVED_X0])
        return false;
    uint64_t switches = count_switches(tid);
    if (call->first == registers->words[WORD_FIRST_ARGUMENT] && switches > call->switches + 1) {
        call->tid = 0;
        return false;
    }
    call->switches = switches;
    return true;
}

/* What follows a call that never returns is reached by a branch, with something else in x8. */
static bool sets_other_number(uint32_t instruction, uint64_t number)
{
    bool is_move_to_x8 = (instruction & 0x7fe0001f) == 0x52800008;
    return is_move_to_x8 && (instruction >> 5 & UINT16_MAX) != number;
}

static void infer_call(pid_t tid, struct registers *registers)
{
    uint64_t *words = registers->words;
    struct {
        uint32_t earlier[2], previous, next;
    } code = {0};
    uint64_t start = registers_pc(registers) + sizeof code.next - sizeof code;
    thread_request(PTRACE_PEEKTEXT, tid, start + sizeof code.earlier, (uint64_t)&code.previous);
    words[WORD_CALL] = (uint64_t)(int32_t)words[SAVED_X8];
    if (code.next == SVC) {
        words[WORD_CALL_STATE] = CALL_REWOUND;
        words[WORD_RESTART] =
            (uint64_t)(words[WORD_CALL] == SYS_ppoll ? -RESTART_UNLESS_HANDLED : -RESTART_IF_ALLOWED);
        return;
    }
    if (code.previous != SVC)
        return;
    thread_request(PTRACE_PEEKTEXT, tid, start, (uint64_t)code.earlier);
    if (sets_other_number(code.earlier[0], words[WORD_CALL]) ||
        sets_other_number(code.earlier[1], words[WORD_CALL]))
        return;
    if (read_first_argument(tid, registers) && !has_ended(tid, registers))
        words[WORD_CALL_STATE] = CALL_LEAVING;
}

void call_state_read(pid_t tid, struct registers *registers)
{
    uint64_t *words = registers->words;
    int number = NO_CALL;
    uint8_t stop = PTRACE_SYSCALL_INFO_NONE;
    words[WORD_FIRST_ARGUMENT] = words[SAVED_X0];
    thread_get_set(tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
    if (number == NO_CALL) {
        infer_call(tid, registers);
        return;
    }
    thread_request(PTRACE_GET_SYSCALL_INFO, tid, sizeof stop, (uint64_t)&stop);
    words[WORD_CALL] = (uint64_t)number;
    words[WORD_CALL_STATE] = stop == PTRACE_SYSCALL_INFO_EXIT ? CALL_LEAVING : CALL_INSIDE;
    if (state_of(registers) == CALL_LEAVING && read_first_argument(tid, registers))
        registers_set_call_result(registers, (int64_t)words[SAVED_X0]);
}

/* Without a number, the kernel will neither make the call nor restart it. */
bool call_state_write(pid_t tid, const struct registers *registers)
{
    if (state_of(registers) == CALL_LEAVING)
        thread_note_call_over(tid, registers);
    return set_number(tid, state_of(registers) == CALL_INSIDE ? registers_call(registers) : NO_CALL);
}

int64_t registers_call(const struct registers *registers)
{
    return state_of(registers) == CALL_NONE ? NO_CALL : (int64_t)registers->words[WORD_CALL];
}

bool registers_call_is_vfork(const struct registers *registers)
{
    (void)registers;
    return false;
}

uint64_t registers_call_argument(const struct registers *registers, unsigned number)
{
    return registers->words[number ? number : WORD_FIRST_ARGUMENT];
}

void registers_set_call_argument(struct registers *registers, unsigned number, uint64_t value)
{
    if (!number)
        registers->words[WORD_FIRST_ARGUMENT] = value;
    if (number || state_of(registers) != CALL_LEAVING)
        registers->words[number] = value;
}

int64_t registers_call_result(const struct registers *registers)
{
    if (state_of(registers) == CALL_INSIDE)
        return -ENOSYS;
    return (int64_t)registers->words[registers_are_rewound(registers) ? WORD_RESTART : SAVED_X0];
}

void registers_set_call_result(struct registers *registers, int64_t result)
{
    uint64_t *words = registers->words;
    if (registers_are_rewound(registers))
        words[SAVED_PROGRAM_COUNTER] += INSTRUCTION_BYTES;
    words[WORD_CALL_STATE] = is_restart(result) ? CALL_REWOUND : CALL_LEAVING;
    words[WORD_RESTART] = words[SAVED_X0] = (uint64_t)result;
    if (!is_restart(result))
        return;
    words[SAVED_PROGRAM_COUNTER] -= INSTRUCTION_BYTES;
    words[SAVED_X0] = words[WORD_FIRST_ARGUMENT];
    if (result == -RESTART_WITH_REST)
        words[SAVED_X8] = words[WORD_CALL] = SYS_restart_syscall;
}

void registers_leave_call(struct registers *registers)
{
    registers->words[WORD_CALL_STATE] = CALL_NONE;
}

void registers_postpone_call(struct registers *registers)
{
    registers_set_call_result(registers, -RESTART_IF_ALLOWED);
    registers_leave_call(registers);
}

bool registers_are_rewound(const struct registers *registers)
{
    return state_of(registers) == CALL_REWOUND;
}

/* The others that could have such a restart either have a deadline, or store the time that is left. */
bool registers_hide_restart(const struct registers *registers)
{
    const uint64_t *arguments = registers->words;
    int64_t call = registers_are_rewound(registers) ? registers_call(registers) : NO_CALL;
    return call == SYS_nanosleep || (call == SYS_clock_nanosleep && !(arguments[1] & TIMER_ABSTIME)) ||
           (call == SYS_futex && ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && arguments[3]);
}
