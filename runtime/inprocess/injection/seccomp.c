#include "runtime/inprocess/injection/seccomp.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/tracee.h"
#include "support/proc/process_status.h"
#include "support/system/file.h"

static _Thread_local pid_t known_unfiltered;

static uint64_t mode_of(pid_t tid)
{
    return tid == known_unfiltered ? SECCOMP_MODE_DISABLED : tracee_status(tid, "Seccomp", 10);
}

void seccomp_remember(pid_t tid)
{
    known_unfiltered = 0;
    if (tid && !mode_of(tid))
        known_unfiltered = tid;
}

/* Filters are inherited, so as many as ours are ours, in a process that has our origin. In another container
 * they may be any. */
static bool has_other_filters(pid_t tid)
{
    uint64_t count = tracee_status(tid, "Seccomp_filters", 10);
    if (!count || count > tracee_status(getpid(), "Seccomp_filters", 10))
        return count;
    char view[sizeof "/proc/-2147483648/ns/mnt"];
    snprintf(view, sizeof view, "/proc/%d/ns/mnt", tid);
    struct stat status;
    /* One that is not dumpable hides it. */
    bool is_elsewhere = stat(view, &status) == 0 && !file_is("/proc/self/ns/mnt", &status);
    return is_elsewhere && !process_descends_from(tid, getpid());
}

/* The kernel's own condition for PTRACE_SECCOMP_GET_FILTER. */
static bool may_read_filters(void)
{
    return tracee_status(getpid(), "CapEff", 16) >> CAP_SYS_ADMIN & 1 &&
           !tracee_status(getpid(), "Seccomp", 10);
}

bool seccomp_is_stricter_than_ours(pid_t tid)
{
    return seccomp_is_strict(tid) || has_other_filters(tid);
}

bool seccomp_is_on(pid_t tid)
{
    return mode_of(tid);
}

bool seccomp_is_strict(pid_t tid)
{
    return mode_of(tid) == SECCOMP_MODE_STRICT;
}

const char *seccomp_obstacle(pid_t tid)
{
    uint64_t mode = mode_of(tid);
    if (mode == SECCOMP_MODE_STRICT)
        return "it is in strict seccomp mode, where loading the agent would kill it";
    if (mode && has_other_filters(tid) && !may_read_filters())
        return "it runs under a seccomp filter, which might kill it for loading the agent, and which only "
               "root can read, with CAP_SYS_ADMIN and no filter of its own";
    return NULL;
}

bool seccomp_read(struct arena *arena, pid_t tid, filter_list *filters)
{
    *filters = (filter_list){0};
    uint64_t mode = mode_of(tid);
    if (mode != SECCOMP_MODE_FILTER || !has_other_filters(tid))
        return mode != SECCOMP_MODE_STRICT;
    for (;;) {
        long length = syscall(SYS_ptrace, PTRACE_SECCOMP_GET_FILTER, tid, filters->count, NULL);
        if (length < 0)
            return errno == ENOENT;
        struct sock_fprog filter = {(unsigned short)length,
                                    arena_array(arena, struct sock_filter, (size_t)length)};
        if (syscall(SYS_ptrace, PTRACE_SECCOMP_GET_FILTER, tid, filters->count, filter.filter) != length)
            return false;
        vector_push(arena, filters, filter);
    }
}

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t load(const struct machine *machine, const struct sock_filter *step,
                     const struct seccomp_data *data)
{
    uint32_t value = step->k;
    if (BPF_MODE(step->code) == BPF_ABS)
        memcpy(&value, (const char *)data + step->k % sizeof *data / sizeof value * sizeof value,
               sizeof value);
    else if (BPF_MODE(step->code) == BPF_MEM)
        value = machine->memory[step->k % BPF_MEMWORDS];
    return BPF_MODE(step->code) == BPF_LEN ? sizeof *data : value;
}

static uint32_t calculate(uint16_t code, uint32_t a, uint32_t b)
{
    const uint32_t results[] = {
        [BPF_ADD >> 4] = a + b,         [BPF_SUB >> 4] = a - b,         [BPF_MUL >> 4] = a * b,
        [BPF_DIV >> 4] = b ? a / b : 0, [BPF_OR >> 4] = a | b,          [BPF_AND >> 4] = a & b,
        [BPF_LSH >> 4] = a << (b & 31), [BPF_RSH >> 4] = a >> (b & 31), [BPF_NEG >> 4] = -a,
        [BPF_XOR >> 4] = a ^ b};
    return results[(BPF_OP(code) >> 4) % COUNT_OF(results)];
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t a, uint32_t b)
{
    const bool holds[] = {[BPF_JEQ >> 4] = a == b,
                          [BPF_JGT >> 4] = a > b,
                          [BPF_JGE >> 4] = a >= b,
                          [BPF_JSET >> 4] = (a & b) != 0};
    if (BPF_OP(step->code) == BPF_JA)
        return step->k;
    return holds[(BPF_OP(step->code) >> 4) % COUNT_OF(holds)] ? step->jt : step->jf;
}

/* Classic BPF, which the kernel has already checked. */
static uint32_t run_filter(const struct sock_fprog *filter, const struct seccomp_data *data)
{
    struct machine machine = {0};
    for (size_t at = 0; at < filter->len; at++) {
        const struct sock_filter *step = &filter->filter[at];
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? machine.x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
        case BPF_LDX:
            *(BPF_CLASS(step->code) == BPF_LD ? &machine.a : &machine.x) = load(&machine, step, data);
            break;
        case BPF_ST:
        case BPF_STX:
            machine.memory[step->k % BPF_MEMWORDS] = BPF_CLASS(step->code) == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU:
            machine.a = calculate(step->code, machine.a, operand);
            break;
        case BPF_JMP:
            at += jump_distance(step, machine.a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(step->code) == BPF_A ? machine.a : step->k;
        default:
            machine.a = machine.x = BPF_MISCOP(step->code) == BPF_TAX ? machine.a : machine.x;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static bool passes(const filter_list *filters, const uint64_t *call, uint64_t address, bool may_fail)
{
    struct seccomp_data data = {
        .nr = (int)call[0], .arch = THREAD_AUDIT_ARCH, .instruction_pointer = address};
    memcpy(data.args, call + 1, sizeof data.args);
    vector_each(filter, filters) {
        uint32_t action = run_filter(filter, &data) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
            !(may_fail && action == SECCOMP_RET_ERRNO))
            return false;
    }
    return true;
}

bool seccomp_tolerates(const filter_list *filters, const uint64_t *call, uint64_t address)
{
    return passes(filters, call, address, true);
}

bool seccomp_allows(const filter_list *filters, const uint64_t *call, uint64_t address)
{
    return passes(filters, call, address, false);
}
