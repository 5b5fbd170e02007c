#include "runtime/inprocess/interruption.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/inprocess/calls/calls.h"
#include "support/system/clock.h"

enum {
    /* From the end of a mapping of code. The injection stub borrows what comes after. */
    SEQUEL_DISTANCE = SEQUEL_ROOM + 2 * STUB_ROOM,
    SEQUEL_MARGIN = 64,
    PEEKED_SIGNALS = 8,
};

/* ---- Sequels ---- */

static bool is_sequel_code(int memory, uint64_t address)
{
    char code[SEQUEL_ROOM];
    return tracee_read(memory, address, code, sequel_size()) && memcmp(code, sequel_code, sequel_size()) == 0;
}

static uint64_t place_code_in(int memory, const struct mapping *mapping)
{
    static const char ZEROS[SEQUEL_MARGIN + SEQUEL_ROOM];
    char found[sizeof ZEROS];
    uint64_t address = mapping->end - SEQUEL_DISTANCE;
    bool is_there = is_sequel_code(memory, address) ||
                    (tracee_read(memory, address - SEQUEL_MARGIN, found, sizeof found) &&
                     memcmp(found, ZEROS, sizeof found) == 0 &&
                     tracee_write(memory, address, sequel_code, sequel_size()));
    return is_there ? address : 0;
}

/* A thread may be in its sequel long after tscript has gone, so the code lies in the padding of a mapping
 * that will stay: the vDSO, or else the file that made the call. Returns 0 if there is no room. */
static uint64_t place_code(const struct thread *thread, uint64_t caller)
{
    struct space *space = thread->space;
    if (!space)
        return 0;
    if (is_sequel_code(space->memory, space->sequel_code))
        return space->sequel_code;
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, thread->tid);
    space->sequel_code = 0;
    vector_each(mapping, &mappings)
        if (strcmp(mapping->path, "[vdso]") == 0)
            space->sequel_code = place_code_in(space->memory, mapping);
    vector_each(mapping, &mappings)
        if (!space->sequel_code && mapping->inode && caller >= mapping->start && caller < mapping->end)
            space->sequel_code = place_code_in(space->memory, mapping);
    arena_free(&arena);
    return space->sequel_code;
}

/* The frame is written at once, and may replace one that the thread's registers still point to. Both then
 * have the same way back. */
static bool enter_sequel(const struct thread *thread, struct registers *registers,
                         const struct sequel *sequel)
{
    struct registers entered = *registers;
    uint64_t code = place_code(thread, registers_pc(registers));
    struct sequel_frame frame;
    if (!code || !sequel_enter(thread->tid, &entered, code, sequel, &frame) ||
        !tracee_write(thread->space->memory, registers_sp(&entered), &frame, sizeof frame))
        return false;
    *registers = entered;
    registers_set_call_result(registers, -RESTART_UNLESS_HANDLED);
    return true;
}

/* Gives the registers that the thread would have if all that has been done had been done by its own call. The
 * sequel may be an earlier run's. Returns whether there was one. */
static bool leave_sequel(const struct thread *thread, struct registers *registers)
{
    struct sequel_frame frame;
    uint64_t code = sequel_code_of_call(registers);
    if (!thread->space || !is_sequel_code(thread->space->memory, code) ||
        !tracee_read(thread->space->memory, registers_sp(registers), &frame, sizeof frame))
        return false;
    int64_t result = registers_call_result(registers);
    /* The program's call is yet to be made. */
    if (registers_call(registers) == SYS_ppoll)
        result = -EINTR;
    int64_t done = sequel_leave(registers, &frame) + (result > 0 ? result : 0);
    registers_set_call_result(registers, done ? done : result);
    return true;
}

uint64_t interruption_return_slot(const struct thread *thread, const struct registers *registers)
{
    uint64_t code = sequel_code_of_call(registers);
    return sequel_return_slot(
        registers, is_sequel_code(thread->space->memory, code) ? code : thread->space->sequel_code);
}

/* ---- Stops ---- */

static struct call call_of(const struct thread *thread, const struct registers *registers)
{
    struct call call = {.thread = thread,
                        .number = registers_call(registers),
                        .result = registers_call_result(registers),
                        .data_address = sequel_data_address(registers)};
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++)
        call.arguments[i] = registers_call_argument(registers, i);
    return call;
}

static bool is_interruption(int64_t result)
{
    return result == -EINTR || result == -RESTART_IF_ALLOWED || result == -RESTART_UNLESS_HANDLED;
}

bool interruption_describe(const struct thread *thread, struct registers *registers)
{
    if (!registers_get(thread->tid, registers) || registers_call(registers) < 0)
        return false;
    int64_t result = registers_call_result(registers);
    leave_sequel(thread, registers);
    return is_interruption(result) || result == -RESTART_WITH_REST;
}

/* False if it is in no call. One that is about to enter its call again has, for all that it knows, never
 * left. */
static bool get_call(const struct thread *thread, struct registers *registers)
{
    const struct interruption *interruption = &thread->interruption;
    if (!registers_get(thread->tid, registers) || !registers_are_native(registers))
        return false;
    struct registers about_to_enter = interruption->restarted;
    registers_leave_call(&about_to_enter);
    if (interruption->is_restarting && registers_pc(registers) == registers_pc(&about_to_enter) &&
        registers_sp(registers) == registers_sp(&about_to_enter))
        *registers = interruption->restarted;
    return registers_call(registers) >= 0;
}

/* No later stop will take the call for one that is unfinished. */
static void end_call(struct thread *thread, struct registers *registers, int64_t result)
{
    registers_set_call_result(registers, result);
    if (result == -EINTR || !is_interruption(result)) {
        thread_note_call_over(thread->tid, registers);
        registers_leave_call(registers);
    }
    registers_set(thread->tid, registers);
    thread->interruption = (struct interruption){0};
}

void interruption_show(struct thread *thread)
{
    struct registers registers;
    bool is_in_call = get_call(thread, &registers);
    struct interruption interruption = thread->interruption;
    thread->interruption = (struct interruption){0};
    if (!is_in_call)
        return;
    bool had_sequel = leave_sequel(thread, &registers);
    int64_t result = interruption.is_restarting ? interruption.result : registers_call_result(&registers);
    if (had_sequel || interruption.is_restarting || result >= 0 || result == -EINTR)
        end_call(thread, &registers, result);
    if (registers_call(&registers) >= 0)
        thread_note_call_over(thread->tid, &registers);
}

void interruption_prepare(struct thread *thread)
{
    if (!thread->interruption.is_watched)
        thread->interruption.sleep = sleep_observe(thread->tid);
}

static bool is_overdue(const struct interruption *interruption)
{
    return interruption->timeout.exists && clock_now() >= interruption->deadline;
}

static int64_t result_of_timeout(const struct interruption *interruption)
{
    return interruption->result > 0 ? interruption->result : interruption->timeout.result;
}

/* A sequel that has met the end of the input, or an error, has nothing more to do. */
static bool ends_sequel(const struct call *latest)
{
    return latest->result < 0 ? !is_interruption(latest->result)
                              : latest->result == 0 && latest->number != SYS_io_uring_enter;
}

static void restart(struct thread *thread, const struct registers *registers)
{
    struct interruption *interruption = &thread->interruption;
    interruption->is_watched = interruption->is_restarting = true;
    interruption->is_ending = false;
    interruption->restarted = *registers;
    registers_set(thread->tid, registers);
    /* The kernel restarts a call only as it looks at signals, and an injection has taken the thread past
     * that. */
    if (tracee_call_stop(thread->tid) == CALL_STOP_EXIT)
        tracee_request(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

/* `latest` is the call that the thread was really making, and `call` is the program's. */
static void go_on(struct thread *thread, struct registers *registers)
{
    struct interruption *interruption = &thread->interruption;
    int64_t start = sleep_start(&interruption->sleep, thread->tid);
    interruption->sleep = (struct sleep){0};
    struct call latest = call_of(thread, registers);
    bool had_sequel = leave_sequel(thread, registers);
    struct call call = call_of(thread, registers);
    /* An earlier run has left it polling, which the kernel goes on with for the time that is left. */
    if (latest.number != call.number && latest.result == -RESTART_UNLESS_HANDLED && !interruption->is_watched)
        return;
    if (latest.number != call.number)
        latest = call;
    struct sequel sequel;
    bool has_rest = !(had_sequel && ends_sequel(&latest)) && call_rest(&call, &sequel);
    if (!has_rest && !is_interruption(call.result)) {
        if (had_sequel || interruption->is_watched)
            end_call(thread, registers, call.result);
        return;
    }
    if (!interruption->is_watched)
        interruption->timeout = call_timeout(&latest);
    if (!interruption->is_watched || (interruption->timeout.is_per_piece && latest.result > 0))
        interruption->deadline = start + interruption->timeout.span;
    interruption->result = call.result;
    if (is_overdue(interruption)) {
        end_call(thread, registers, result_of_timeout(interruption));
    } else if (has_rest && !enter_sequel(thread, registers, &sequel)) {
        end_call(thread, registers, call.result);
    } else if (has_rest || had_sequel || call.result == -EINTR || interruption->timeout.exists ||
               interruption->is_watched) {
        if (call.result == -EINTR)
            registers_set_call_result(registers, -RESTART_UNLESS_HANDLED);
        restart(thread, registers);
    }
}

/* A socket raises SIGPIPE only for a call that has sent nothing. */
static bool is_sequels_broken_pipe(const struct thread *thread, struct registers registers)
{
    if (registers_call_result(&registers) != -EPIPE || !leave_sequel(thread, &registers))
        return false;
    struct call call = call_of(thread, &registers);
    return call.number != SYS_splice && S_ISSOCK(open_file_status(&call, 0).st_mode);
}

int interruption_hide(struct thread *thread, int signal)
{
    struct interruption *interruption = &thread->interruption;
    struct registers registers;
    if (!get_call(thread, &registers)) {
        interruption->is_restarting = false;
        return signal;
    }
    bool is_real = signal && !(signal == SIGPIPE && is_sequels_broken_pipe(thread, registers)) &&
                   !tracee_ignores(thread->tid, signal);
    /* A descriptor is closed even if that fails. */
    if (is_real || registers_call(&registers) == SYS_close) {
        interruption_show(thread);
    } else if (!interruption->is_restarting) {
        go_on(thread, &registers);
    } else if (is_overdue(interruption)) {
        leave_sequel(thread, &registers);
        end_call(thread, &registers, result_of_timeout(interruption));
    }
    return is_real ? signal : 0;
}

/* The thread that was woken would then find no signal, and so leave its call without a stop. */
void interruption_guard_siblings(const struct thread *thread)
{
    if (!thread->space || thread->space->threads.count < 2)
        return;
    struct __ptrace_peeksiginfo_args which = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = PEEKED_SIGNALS};
    siginfo_t pending[PEEKED_SIGNALS];
    long count = syscall(SYS_ptrace, PTRACE_PEEKSIGINFO, thread->tid, &which, pending);
    uint64_t mask = count > 0 ? tracee_get_mask(thread->tid) : 0;
    bool any = false;
    for (long i = 0; i < count && !any; i++)
        any = !(mask & signal_bit(pending[i].si_signo)) && tracee_ignores(thread->tid, pending[i].si_signo);
    vector_each(other, &thread->space->threads)
        if (any && *other != thread && !(*other)->interruption.is_watched &&
            tracee_state((*other)->tid) == 'R')
            tracee_request(PTRACE_INTERRUPT, (*other)->tid, 0, 0);
}

void interruption_watch(struct thread *thread)
{
    struct interruption *interruption = &thread->interruption;
    struct registers registers;
    if (!interruption->is_watched || !registers_get(thread->tid, &registers))
        return;
    int64_t result = registers_call_result(&registers);
    bool is_in_sequel = leave_sequel(thread, &registers);
    if (tracee_call_stop(thread->tid) == CALL_STOP_ENTRY) {
        if (!interruption->is_restarting && !is_in_sequel)
            *interruption = (struct interruption){0};
        interruption->is_restarting = interruption->is_ending = false;
    } else if (registers_call(&registers) == SYS_connect && result == -EALREADY) {
        /* That is how its time runs out when it is made a second time. */
        end_call(thread, &registers, -EINPROGRESS);
    } else if (is_interruption(result) ||
               (result > 0 && registers_call_result(&registers) > interruption->result)) {
        /* Otherwise no stop need follow. This one has used up any request to stop, and another thread may
         * take the signal. */
        tracee_request(PTRACE_INTERRUPT, thread->tid, 0, 0);
    }
}

int64_t interruption_expire(struct thread *thread, int64_t now)
{
    struct interruption *interruption = &thread->interruption;
    if (!interruption->is_watched || !interruption->timeout.exists || interruption->is_ending)
        return INT64_MAX;
    if (now < interruption->deadline)
        return interruption->deadline;
    interruption->is_ending = true;
    tracee_request(PTRACE_INTERRUPT, thread->tid, 0, 0);
    return INT64_MAX;
}

void interruption_hand_over(struct thread *thread)
{
    /* Less than this is not worth a sequel, in which a debugger or an unwinder would lose its way. But a
     * second connect() would end with another error. */
    static const int64_t TOLERANCE = 10 * MILLISECOND;
    const struct interruption *interruption = &thread->interruption;
    int64_t left = interruption->deadline - clock_now();
    struct registers registers;
    if (interruption->is_restarting && interruption->timeout.exists && get_call(thread, &registers) &&
        (interruption->timeout.span - left > TOLERANCE || registers_call(&registers) == SYS_connect)) {
        leave_sequel(thread, &registers);
        struct call call = call_of(thread, &registers);
        struct sequel sequel;
        call.result = interruption->result;
        if (!call_rest(&call, &sequel))
            sequel = call_repeated(&call);
        struct timeout shorter = interruption->timeout;
        shorter.span = left > 0 ? left : 0;
        if (call_shorten(&call, &shorter, &sequel) && enter_sequel(thread, &registers, &sequel))
            registers_set(thread->tid, &registers);
    }
    thread->interruption = (struct interruption){0};
}
