/* Signals on their way to a traced thread. Faults that a handler caused are repaired and hidden. Other
 * signals that arrive during a hit go to deferral.c. The rest pass untouched. */
#include <sys/syscall.h>

#include "arch/patch/fault.h"
#include "runtime/inprocess/interruption.h"
#include "runtime/inprocess/space.h"

/* The layout that rt_sigaction uses. */
struct kernel_sigaction {
    uint64_t handler, flags, restorer, mask;
};

static uint64_t action_address(const struct space *space, int signal)
{
    return signal == SIGSEGV ? PROCESS_FIELD(space, segv) : PROCESS_FIELD(space, bus);
}

void signals_read_actions(struct injection *injection, struct space *space)
{
    static const int SIGNALS[] = {SIGSEGV, SIGBUS};
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        struct fault_action action;
        if (INJECT(injection, SYS_rt_sigaction, (uint64_t)SIGNALS[i], 0, injection->scratch,
                   sizeof(uint64_t)) == 0 &&
            tracee_read(space->memory, injection->scratch, &action, sizeof action))
            space_write(space, action_address(space, SIGNALS[i]), &action, sizeof action);
    }
}

static void reinstall_handler(const struct thread *thread, int signal, uint64_t handler)
{
    struct injection injection;
    if (!inject_begin(&injection, thread->tid, thread->space->memory, agent_stub(thread->space)))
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
    tracee_read(thread->space->memory, action_address(thread->space, signal), &action, sizeof action);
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
                uint64_t bad = 0;
                THREAD_READ(thread, context.bad_operands, &bad);
                THREAD_WRITE(thread, context.bad_operands, bad | UINT64_C(1) << load->operand);
                return true;
            }
        }
    }
    return false;
}

/* See agent/reads.c. Other processes follow as they fault or start threads. */
static void stop_trusting(const struct thread *thread, uint64_t address)
{
    thread->space->agents->has_faulted = true;
    request_list_ranges(thread, address);
    vector_each(other, &thread->space->threads)
        if ((*other)->worker)
            THREAD_WRITE(*other, trusted_span, 0);
}

static bool repair_in_hit(const struct thread *thread, const struct faulting_code *code, uint64_t address,
                          struct registers *registers)
{
    const struct space *space = thread->space;
    bool is_agents_own = registers_pc(registers) - space->agent < space->agents->bundle->agent.code.size;
    if (is_agents_own && fault_fail_load(code, registers)) {
        stop_trusting(thread, address);
        return true;
    }
    return fault_emulate_clock(code, registers) || skip_operand(thread, registers);
}

static bool is_in_trampoline(const struct space *space, uint64_t address)
{
    vector_each(module, &space->modules)
        if (trampolines_contain(&(*module)->trampolines, address))
            return true;
    return false;
}

static bool repair_instruction(const struct thread *thread, uint64_t address, bool is_in_hit)
{
    struct registers registers;
    struct faulting_code code;
    return registers_get(thread->tid, &registers) &&
           (is_in_hit || is_in_trampoline(thread->space, registers_pc(&registers))) &&
           tracee_read(thread->space->memory, registers_pc(&registers), &code, sizeof code) &&
           (is_in_hit ? repair_in_hit(thread, &code, address, &registers)
                      : fault_miss_block(&code, &registers)) &&
           registers_set(thread->tid, &registers);
}

/* The whole region can be used, however little is mapped. An offset that a target has written over may lead
 * anywhere in it. */
static bool repair_fault(const struct thread *thread, int signal, const siginfo_t *info, bool is_in_hit)
{
    uint64_t address = (uint64_t)info->si_addr;
    if (!repair_instruction(thread, address, is_in_hit) &&
        !(info->si_code == SEGV_MAPERR && mapping_reach_address(thread, address)))
        return false;
    undo_forcing(thread, signal);
    return true;
}

static void note_delivery(const struct thread *thread, int signal)
{
    struct fault_action action;
    uint64_t address = action_address(thread->space, signal);
    if (tracee_read(thread->space->memory, address, &action, sizeof action) && action.flags & SA_RESETHAND)
        space_write(thread->space, address, &(struct fault_action){0}, sizeof action);
}

int signals_handle(struct thread *thread, int signal)
{
    bool is_memory_fault = signal == SIGSEGV || signal == SIGBUS;
    bool is_in_hit = thread_is_in_hit(thread);
    siginfo_t info = {0};
    if (thread->space && thread->space->agent && (is_memory_fault || is_in_hit))
        tracee_request(PTRACE_GETSIGINFO, thread->tid, 0, (uint64_t)&info);
    bool is_from_instruction =
        info.si_code > 0 && (is_memory_fault || signal == SIGILL || signal == SIGTRAP || signal == SIGSYS);
    if (is_memory_fault && is_from_instruction && repair_fault(thread, signal, &info, is_in_hit))
        return 0;
    if (is_in_hit && !is_memory_fault && !is_from_instruction)
        return deferral_hold_back(thread, signal, &info);
    if (is_memory_fault && thread->space && thread->worker)
        note_delivery(thread, signal);
    deferral_put_in_order(thread, signal);
    signal = moved_take_signal(thread, signal);
    return signal ? interruption_hide(thread, signal) : 0;
}
