#include "runtime/inprocess/moved.h"

#include <string.h>
#include <sys/syscall.h>

#include "runtime/inprocess/space.h"

enum {
    CALLS_IN_HANDLER = 200 /* after which it is taken to have jumped out */
};

static const struct trampolines *trampolines_at(const struct space *space, uint64_t pc)
{
    vector_each(module, &space->modules) {
        const struct trampolines *trampolines = &(*module)->trampolines;
        if (trampolines_contain(trampolines, pc) || counterpart_of(&trampolines->outward, pc))
            return trampolines;
    }
    return NULL;
}

static uint64_t copy_after_trap(const struct space *space, uint64_t pc)
{
    uint64_t copy = 0;
    vector_each(module, &space->modules)
        copy = copy ? copy : counterpart_of(&(*module)->trampolines.traps, pc);
    return copy;
}

static bool is_from_instruction(int signal, const siginfo_t *info)
{
    return info->si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE ||
                                 signal == SIGILL || signal == SIGTRAP || signal == SIGSYS);
}

/* The kernel has unblocked the trap's signal. A thread that blocks those of other faults had blocked it too.
 */
static void pass_trap(const struct thread *thread, struct registers *registers, uint64_t copy)
{
    uint64_t mask = tracee_get_mask(thread->tid);
    registers_set_pc(registers, copy);
    if (registers_set(thread->tid, registers) && mask & signal_bit(SIGILL) && mask & signal_bit(SIGFPE))
        tracee_set_mask(thread->tid, mask | signal_bit(SIGTRAP));
}

static void show_fault(struct thread *thread, const struct trampolines *trampolines,
                       struct registers *registers, siginfo_t *info)
{
    struct moved_fault fault = {.pc = registers_pc(registers), .stub = trampolines->return_stub};
    if (!origin_find(trampolines, registers, &fault.origin) ||
        (fault.origin.saved_word &&
         !tracee_read(thread->space->memory, fault.origin.saved_word, &fault.saved, sizeof fault.saved)))
        return;
    /* A trap comes after its instruction, so a program that steps itself would never get past a restart. */
    if (info->si_signo == SIGTRAP && fault.origin.restart != fault.pc)
        return;
    if ((uint64_t)info->si_addr == fault.pc) {
        info->si_addr = (void *)fault.origin.pc;
        tracee_request(PTRACE_SETSIGINFO, thread->tid, 0, (uint64_t)info);
    }
    if (!(tracee_status(thread->tid, "SigCgt", 16) & signal_bit(info->si_signo))) {
        origin_apply(&fault.origin, fault.saved, registers);
        registers_set(thread->tid, registers);
    } else if (tracee_request(PTRACE_INTERRUPT, thread->tid, 0, 0)) {
        thread->fault = fault;
    }
}

/* Go's handler saves the pc and comes back to it later, so it may see only one at which a thread can go on.
 */
static void step_outside(const struct thread *thread, const struct trampolines *trampolines,
                         struct registers *registers)
{
    uint64_t outside = trampolines_way_out(trampolines, registers_pc(registers));
    if (outside && registers_call(registers) < 0) {
        registers_set_pc(registers, outside);
        registers_set(thread->tid, registers);
    }
}

/* Go sends this signal again and again, until one finds the goroutine at an address that it knows. A brake
 * that cannot be written only leaves that slow. */
static void watch_preemption(struct thread *thread, const struct trampolines *trampolines, uint64_t pc)
{
    enum {
        MOST_MISSES = 8
    };
    const struct space *space = thread->space;
    bool misses = trampolines ? !trampolines_way_out(trampolines, pc)
                              : space->agent && pc - space->agent < space->agents->bundle->agent.code.size;
    thread->missed_preemptions = misses ? thread->missed_preemptions + 1 : 0;
    if (thread->missed_preemptions != MOST_MISSES || space->has_brakes_on)
        return;
    bool all = true;
    vector_each(module, &space->modules)
        vector_each(brake, &(*module)->trampolines.brakes)
            all &= tracee_write(space->memory, brake->address, brake->after, brake->size);
    thread->space->has_brakes_on = all;
}

int moved_take_signal(struct thread *thread, int signal)
{
    struct registers registers;
    siginfo_t info;
    if (!thread->space || !registers_get(thread->tid, &registers))
        return signal;
    const struct trampolines *trampolines = trampolines_at(thread->space, registers_pc(&registers));
    if (signal == SIGURG)
        watch_preemption(thread, trampolines, registers_pc(&registers));
    uint64_t copy = signal == SIGTRAP ? copy_after_trap(thread->space, registers_pc(&registers)) : 0;
    if ((!trampolines && !copy) || !tracee_request(PTRACE_GETSIGINFO, thread->tid, 0, (uint64_t)&info))
        return signal;
    if (copy && info.si_code == SI_KERNEL) {
        pass_trap(thread, &registers, copy);
        return 0;
    }
    if (trampolines && is_from_instruction(signal, &info))
        show_fault(thread, trampolines, &registers, &info);
    else if (trampolines)
        step_outside(thread, trampolines, &registers);
    return signal;
}

static bool find_gate(const struct space *space, uint64_t restorer, struct patch *gate)
{
    vector_each(module, &space->modules)
        if ((*module)->plan && restorer >= (*module)->low && restorer < (*module)->high)
            return origin_make_gate((*module)->plan->file, (*module)->bias, restorer - (*module)->bias, gate);
    return false;
}

/* Returns its address, or 0. No thread runs that padding, so none need be held. The child of a fork may have
 * missed the write, so memory is looked at each time. */
static uint64_t open_gate(struct space *space, uint64_t restorer)
{
    struct patch gate;
    uint8_t bytes[sizeof gate.before];
    if ((space->gate.restorer && space->gate.restorer != restorer) || !find_gate(space, restorer, &gate) ||
        !tracee_read(space->memory, gate.address, bytes, gate.size))
        return 0;
    if (memcmp(bytes, gate.after, gate.size) != 0 &&
        (memcmp(bytes, gate.before, gate.size) != 0 ||
         !tracee_write(space->memory, gate.address, gate.after, gate.size)))
        return 0;
    space->gate = (struct moved_gate){gate, restorer};
    return gate.address;
}

void moved_enter_handler(struct thread *thread)
{
    struct moved_fault fault = thread->fault;
    struct registers registers;
    struct handler_frame frame;
    thread->fault.pc = 0;
    if (!fault.pc || !registers_get(thread->tid, &registers))
        return;
    uint64_t address = registers_sp(&registers);
    /* The kernel may have found no room for a frame. */
    if (registers_pc(&registers) == fault.pc ||
        !tracee_read(thread->space->memory, address, &frame, sizeof frame) ||
        handler_frame_pc(&frame) != fault.pc)
        return;
    uint64_t gate = fault.stub ? open_gate(thread->space, handler_frame_restorer(&frame)) : 0;
    struct registers redirected = registers;
    handler_frame_redirect(&frame, &redirected, &fault.origin, fault.saved, fault.stub,
                           gate ? gate : fault.stub);
    if (registers_set(thread->tid, &redirected) &&
        !tracee_write(thread->space->memory, address, &frame, sizeof frame))
        registers_set(thread->tid, &registers);
    if (!fault.stub)
        thread->retry =
            (struct moved_retry){address, fault.origin.pc, fault.origin.restart, CALLS_IN_HANDLER};
}

void moved_watch_handler(struct thread *thread)
{
    struct moved_retry *retry = &thread->retry;
    struct registers registers;
    struct handler_frame frame;
    if (!retry->frame || tracee_call_stop(thread->tid) != CALL_STOP_ENTRY ||
        !registers_get(thread->tid, &registers))
        return;
    bool returns = registers_call(&registers) == SYS_rt_sigreturn && registers_sp(&registers) == retry->frame;
    if (returns && tracee_read(thread->space->memory, retry->frame, &frame, sizeof frame) &&
        handler_frame_pc(&frame) == retry->pc && trampolines_at(thread->space, retry->restart)) {
        handler_frame_set_pc(&frame, retry->restart);
        space_write(thread->space, retry->frame, &frame, sizeof frame);
    }
    if (registers_sp(&registers) >= retry->frame || !--retry->calls_left)
        *retry = (struct moved_retry){0};
}

bool moved_has_trap_pending(const struct thread *thread)
{
    struct registers registers;
    return registers_get(thread->tid, &registers) &&
           copy_after_trap(thread->space, registers_pc(&registers)) &&
           tracee_status(thread->tid, "SigPnd", 16) & signal_bit(SIGTRAP);
}

bool moved_remove_gate(struct space *space)
{
    const struct patch *gate = &space->gate.patch;
    uint8_t bytes[sizeof gate->after];
    return !gate->address || !tracee_read(space->memory, gate->address, bytes, gate->size) ||
           memcmp(bytes, gate->after, gate->size) != 0 ||
           tracee_write(space->memory, gate->address, gate->before, gate->size);
}
