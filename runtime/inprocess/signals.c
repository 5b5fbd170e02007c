/* Signals on their way to a traced thread. Faults that a handler caused are repaired and hidden. Other
 * signals that arrive during a hit wait for its end. The rest pass untouched. */
#include <sys/syscall.h>

#include "arch/patch/fault.h"
#include "runtime/inprocess/interruption.h"
#include "runtime/inprocess/space.h"

/* The layout that rt_sigaction uses. */
struct kernel_sigaction {
    uint64_t handler, flags, restorer, mask;
};

static bool update_word(const struct thread *thread, size_t field, uint64_t bits)
{
    uint64_t word;
    if (!tracee_read(thread->space->memory, thread->block + field, &word, sizeof word))
        return false;
    word |= bits;
    return tracee_write(thread->space->memory, thread->block + field, &word, sizeof word);
}

static uint64_t action_address(const struct thread *thread, int signal)
{
    return thread->space->process +
           (signal == SIGSEGV ? offsetof(struct agent_process, segv) : offsetof(struct agent_process, bus));
}

static void reinstall_handler(const struct thread *thread, int signal, uint64_t handler)
{
    struct injection injection;
    if (seccomp_is_strict(thread->tid) ||
        !inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space)))
        return;
    if (INJECT(&injection, SYS_rt_sigaction, (uint64_t)signal, 0, injection.scratch, sizeof(uint64_t)) == 0 &&
        tracee_write(thread->space->memory, injection.scratch + offsetof(struct kernel_sigaction, handler),
                     &handler, sizeof handler))
        INJECT(&injection, SYS_rt_sigaction, (uint64_t)signal, injection.scratch, 0, sizeof(uint64_t));
    inject_end(&injection);
}

/* If the signal was blocked or ignored, the kernel has unblocked it and reset its handler. A handler that is
 * gone proves the first. Without a handler there is no proof, and the other fault signal is taken as a guide.
 */
static void undo_forcing(const struct thread *thread, int signal)
{
    struct fault_action action = {0};
    tracee_read(thread->space->memory, action_address(thread, signal), &action, sizeof action);
    bool has_handler = action.handler > (uint64_t)SIG_IGN;
    if (action.handler &&
        tracee_status(thread->tid, has_handler ? "SigCgt" : "SigIgn", 16) & signal_bit(signal))
        return;
    uint64_t mask = tracee_get_mask(thread->tid);
    if (has_handler || mask & signal_bit(signal == SIGSEGV ? SIGBUS : SIGSEGV))
        tracee_set_mask(thread->tid, mask | signal_bit(signal));
    if (action.handler)
        reinstall_handler(thread, signal, action.handler);
}

static bool skip_operand(const struct thread *thread, struct registers *registers)
{
    vector_each(module, &thread->space->modules) {
        vector_each(load, &(*module)->trampolines.loads) {
            if (load->address == registers_pc(registers)) {
                registers_set_pc(registers, load->next);
                return update_word(thread, offsetof(struct context, bad_operands),
                                   UINT64_C(1) << load->operand);
            }
        }
    }
    return false;
}

static bool repair_instruction(const struct thread *thread, struct registers *registers)
{
    struct faulting_code code;
    uint64_t pc = registers_pc(registers);
    if (!tracee_read(thread->space->memory, pc, &code, sizeof code))
        return false;
    bool is_agents_own = pc - thread->space->agent < thread->space->agents->bundle->agent.code.size;
    return (is_agents_own && fault_fail_load(&code, registers)) || fault_emulate_clock(&code, registers);
}

static bool repair_fault(const struct thread *thread, int signal)
{
    struct registers registers;
    if (!registers_get(thread->tid, &registers) ||
        !(repair_instruction(thread, &registers) || skip_operand(thread, &registers)))
        return false;
    registers_set(thread->tid, &registers);
    undo_forcing(thread, signal);
    return true;
}

/* The target's handler must not run on the agent's stack, where it might fire a marker, jump out with a lock
 * held, or confuse a garbage collector. A signal that is blocked as it is delivered goes back in the queue,
 * and the trampoline unblocks it. */
static void defer(const struct thread *thread, int signal)
{
    if (!seccomp_is_strict(thread->tid) &&
        update_word(thread, offsetof(struct agent_thread, deferred), signal_bit(signal)))
        tracee_set_mask(thread->tid, tracee_get_mask(thread->tid) | signal_bit(signal));
}

/* SIGKILL is never blocked, so to unblock it changes nothing. */
bool signals_call_after_hit(const struct thread *thread)
{
    return !seccomp_is_strict(thread->tid) &&
           update_word(thread, offsetof(struct agent_thread, deferred), signal_bit(SIGKILL));
}

static void note_delivery(const struct thread *thread, int signal)
{
    struct fault_action action;
    if (tracee_read(thread->space->memory, action_address(thread, signal), &action, sizeof action) &&
        action.flags & SA_RESETHAND)
        tracee_write(thread->space->memory, action_address(thread, signal), &(struct fault_action){0},
                     sizeof action);
}

int signals_handle(struct thread *thread, int signal)
{
    bool is_memory_fault = signal == SIGSEGV || signal == SIGBUS;
    if (thread_is_in_agent(thread)) {
        siginfo_t info = {0};
        tracee_request(PTRACE_GETSIGINFO, thread->tid, 0, (uint64_t)&info);
        if (is_memory_fault && info.si_code > 0 && repair_fault(thread, signal))
            return 0;
        if (!is_memory_fault && signal != SIGSTOP && signal != SIGILL && signal != SIGTRAP &&
            signal != SIGSYS) {
            defer(thread, signal);
            return signal;
        }
    }
    if (is_memory_fault && thread->worker)
        note_delivery(thread, signal);
    signal = moved_take_signal(thread, signal);
    return signal ? interruption_hide(thread, signal) : 0;
}
