/* What the agent does for the supervisor, at functions of the target that the supervisor has hooked. Each
 * gets that function's first four arguments as operands. */
#include "runtime/inprocess/agent/agent.h"

enum {
    SIGNAL_BUS = 7,
    SIGNAL_SEGV = 11,
    SET_NAME = 15,
    SET_SECCOMP = 22,
    LAST_SETTING_OF_MODE = 1, /* of the operations of seccomp() */
    ACCESS_MODE = 3,          /* in the flags of open(), where 0 is for reading */
    PROTECTION_EXECUTE = 4,
    ATTACH_EXECUTE = 0100000, /* in the flags of shmat() */
    /* Of the flags in a struct sigaction */
    LIBRARY_FLAGS_OFFSET = 136, /* in glibc and musl */
    KERNEL_FLAGS_OFFSET = 8,
};

/* The loader calls _dl_debug_state() whenever it has mapped or unmapped libraries, before their constructors
 * run. Wait there until the supervisor has patched them. */
static void on_loader(struct context *context)
{
    uint32_t *stage = &process_of(context)->loader_stage;
    if (*stage == LOADER_STARTING) {
        *stage = LOADER_MAPPING;
        return;
    }
    AGENT_ASK(context, REQUEST_MODULES, 0);
}

/* The supervisor must make way for a target that uses ptrace itself. */
static void on_tracer(struct context *context)
{
    AGENT_ASK(context, REQUEST_MODULES, true);
}

static void on_new_provider(struct context *context)
{
    AGENT_ASK(context, REQUEST_PROVIDER, context->operands[0], false);
}

static void on_leaving_provider(struct context *context)
{
    AGENT_ASK(context, REQUEST_PROVIDER, context->operands[0], true);
}

static void on_ptrace(struct context *context)
{
    enum {
        TRACE_ME = 0,
        ATTACH = 16,
        DETACH = 17,
        SEIZE = 0x4206,
    };
    uint32_t request = (uint32_t)context->operands[0];
    if (request == TRACE_ME || request == ATTACH || request == DETACH || request == SEIZE)
        on_tracer(context);
}

/* When a thread faults with the signal blocked, the kernel forgets the process's handler before the
 * supervisor hears of it. So the handler is noted as the target installs it. */
static void note_action(struct context *context, uint32_t signal, uint64_t action, uint64_t flags_offset)
{
    struct agent_process *process = process_of(context);
    /* The child of a vfork shares this memory, but not the handlers. */
    if ((signal != SIGNAL_SEGV && signal != SIGNAL_BUS) || thread_of(context)->pid != process->pid)
        return;
    uint64_t handler;
    uint32_t flags;
    if (platform_read(context, SPACE_USER, &handler, action, sizeof handler) &&
        platform_read(context, SPACE_USER, &flags, action + flags_offset, sizeof flags))
        *(signal == SIGNAL_SEGV ? &process->segv : &process->bus) = (struct fault_action){handler, flags};
}

static void on_sigaction(struct context *context)
{
    note_action(context, (uint32_t)context->operands[0], context->operands[1], LIBRARY_FLAGS_OFFSET);
}

static void note_name(struct context *context, uint64_t address)
{
    char name[AGENT_NAME_BYTES + sizeof(word_t)];
    int64_t length = platform_read_text(context, SPACE_USER, name, address, AGENT_NAME_BYTES - 1);
    for (int64_t i = 0; length >= 0 && i < AGENT_NAME_BYTES; i++)
        thread_of(context)->name[i] = (char)(i < length ? name[i] : 0);
}

/* A filter may forbid the call by which the mapping of the region grows, or the one by which the vDSO reads a
 * slow clock. */
static void before_filter(struct context *context)
{
    AGENT_ASK(context, REQUEST_FILTER, 0);
}

/* Code that no file has may install one past these hooks. */
static void before_mapping(struct context *context, bool is_code)
{
    if (is_code && LOAD_UNORDERED(process_of(context)->clock_gettime))
        AGENT_ASK(context, REQUEST_CODE, 0);
}

static void on_protect(struct context *context)
{
    before_mapping(context, context->operands[2] & PROTECTION_EXECUTE);
}

static void on_shmat(struct context *context)
{
    before_mapping(context, context->operands[2] & ATTACH_EXECUTE);
}

static void on_mapping_call(struct context *context)
{
    uint64_t call = context->operands[0];
    if (call == CALL_mmap || call == CALL_mprotect || call == CALL_pkey_mprotect)
        before_mapping(context, context->operands[3] & PROTECTION_EXECUTE);
    else if (call == CALL_shmat)
        before_mapping(context, context->operands[3] & ATTACH_EXECUTE);
}

static void note_control(struct context *context, uint32_t option, uint64_t argument)
{
    if (option == SET_NAME)
        note_name(context, argument);
    else if (option == SET_SECCOMP)
        before_filter(context);
}

static void on_prctl(struct context *context)
{
    note_control(context, (uint32_t)context->operands[0], context->operands[1]);
}

static void on_new_ids(struct context *context)
{
    /* It stays odd, and so is never 0. */
    FETCH_AND_ADD(process_of(context)->ids_generation, 2);
}

static void before_writing(struct context *context, uint64_t path)
{
    enum {
        PIECE = 128,
        OVERLAP = 32, /* more than the names that matter */
        LONGEST_PATH = 4096,
    };
    char piece[PIECE + sizeof(word_t)];
    for (uint64_t start = 0; start < LONGEST_PATH; start += PIECE - OVERLAP) {
        int64_t length = platform_read_text(context, SPACE_USER, piece, path + start, PIECE);
        if (length == PIECE)
            continue;
        if (length > 0 && cgroup_file_moves_tasks(piece, (uint64_t)length))
            AGENT_ASK(context, REQUEST_MOVE, 0);
        return;
    }
}

static void on_open(struct context *context)
{
    if (context->operands[1] & ACCESS_MODE)
        before_writing(context, context->operands[0]);
}

static void on_openat(struct context *context)
{
    if (context->operands[2] & ACCESS_MODE)
        before_writing(context, context->operands[1]);
}

/* musl's does not call open(). */
static void on_fopen(struct context *context)
{
    char mode[2];
    if (platform_read(context, SPACE_USER, mode, context->operands[1], sizeof mode) &&
        (mode[0] != 'r' || mode[1] == '+'))
        before_writing(context, context->operands[0]);
}

static void on_setns(struct context *context)
{
    STORE_RELEASE(process_of(context)->clock_lead_is_stale, true);
}

/* While any of its user ids is root's, a process can read everything anyway. The real one goes last. */
static void before_new_user(struct context *context, uint32_t user)
{
    if (user && user != UINT32_MAX)
        AGENT_ASK(context, REQUEST_USER, user);
}

static void on_new_user(struct context *context)
{
    before_new_user(context, (uint32_t)context->operands[0]);
}

static void on_syscall(struct context *context)
{
    const uint64_t *operands = context->operands;
    uint64_t call = operands[0];
    if (call == CALL_setuid || call == CALL_setreuid || call == CALL_setresuid)
        before_new_user(context, (uint32_t)operands[1]);
    if (call == CALL_setns || call == CALL_unshare)
        on_new_ids(context);
    if (call == CALL_prctl)
        note_control(context, (uint32_t)operands[1], operands[2]);
    else if (call == CALL_seccomp && (uint32_t)operands[1] <= LAST_SETTING_OF_MODE)
        before_filter(context);
    else if (call == CALL_setns)
        on_setns(context);
    else if (call == CALL_rt_sigaction)
        note_action(context, (uint32_t)operands[1], operands[2], KERNEL_FLAGS_OFFSET);
    else if (call == CALL_setuid || call == CALL_setreuid || call == CALL_setresuid || call == CALL_setgid ||
             call == CALL_setregid || call == CALL_setresgid)
        on_new_ids(context);
}

TRAMPOLINE_ENTRY(agent_hook_loader, on_loader, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_tracer, on_tracer, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_new_provider, on_new_provider, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_leaving_provider, on_leaving_provider, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_ptrace, on_ptrace, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_sigaction, on_sigaction, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_prctl, on_prctl, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_protect, on_protect, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_shmat, on_shmat, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_mapping_call, on_mapping_call, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_ids, on_new_ids, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_open, on_open, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_openat, on_openat, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_fopen, on_fopen, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_setns, on_setns, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_user, on_new_user, AGENT_SELF)
TRAMPOLINE_ENTRY(agent_hook_syscall, on_syscall, AGENT_SELF)
