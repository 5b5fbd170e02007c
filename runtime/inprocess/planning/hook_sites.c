#include "runtime/inprocess/planning/hook_sites.h"

#include "arch/patch/constants.h"
#include "runtime/tracee.h"
#include "support/system/clock.h"

#define ID_HOOK(function) {function, "agent_hook_ids", NEEDS_IDS, "a change of user or group is noticed late"}
#define NAMESPACE_HOOK(function) \
    {function, "agent_hook_ids", NEEDS_IDS, "a change of namespace is noticed late"}
#define MOVE_HOOK(function) \
    {function, "agent_hook_" function, NEEDS_IDS, "a move to another cgroup is noticed late"}
#define USER_HOOK(function) \
    {function, "agent_hook_user", NEEDS_PRIVACY, "a user that it becomes can read the script's data"}
#define ID_HOOKS(id) ID_HOOK("set" id), ID_HOOK("sete" id), ID_HOOK("setre" id), ID_HOOK("setres" id)
#define CODE_HOOK(function, handler) \
    {function, handler, NEEDS_POOL, "a seccomp filter that generated code installs goes unnoticed"}
#define GO_HOOK(function) \
    {function, "agent_hook_syscall", NEEDS_IDS | NEEDS_PRIVACY, "a change of user goes unnoticed"}

/* A function of the target at which the agent must be told something. */
struct hook {
    const char *function, *handler;
    uint64_t need; /* 0 is always */
    const char *otherwise;
};

static const struct hook HOOKS[] = {
    {"_dl_debug_state", "agent_hook_loader", 0, "libraries that it loads are not probed"},
    {"sigaction", "agent_hook_sigaction", NEEDS_USER_MEMORY,
     "a bad read in a thread that blocks SIGSEGV resets its handler"},
    {"ptrace", "agent_hook_ptrace", 0, "it cannot trace its own threads and children"},
    {"prctl", "agent_hook_prctl", NEEDS_POOL, "changes of name and new seccomp filters go unnoticed"},
    {"syscall", "agent_hook_syscall", NEEDS_POOL, "what the program changes through it goes unnoticed"},
    {"setns", "agent_hook_setns", NEEDS_STEADY_CLOCK, "a time namespace that it enters shifts its clocks"},
    USER_HOOK("setuid"),
    USER_HOOK("setreuid"),
    USER_HOOK("setresuid"),
    ID_HOOKS("uid"),
    ID_HOOKS("gid"),
    NAMESPACE_HOOK("setns"),
    NAMESPACE_HOOK("unshare"),
    MOVE_HOOK("open"),
    MOVE_HOOK("openat"),
    MOVE_HOOK("fopen"),
};

/* Generated code can make system calls past the C library. That matters only where the clock takes one. */
static const struct hook CODE_HOOKS[] = {
    CODE_HOOK("mmap", "agent_hook_protect"),          CODE_HOOK("mprotect", "agent_hook_protect"),
    CODE_HOOK("pkey_mprotect", "agent_hook_protect"), CODE_HOOK("shmat", "agent_hook_shmat"),
    CODE_HOOK("syscall", "agent_hook_mapping_call"),
};

/* Without cgo, Go changes its ids through these. Their first arguments are those of syscall(). */
static const struct hook GO_HOOKS[] = {
    GO_HOOK("syscall.AllThreadsSyscall"),
    GO_HOOK("syscall.AllThreadsSyscall6"),
};

static uint64_t find_go_function(const struct elf_file *file, const char *name)
{
    return go_table_start_of(&file->go, name);
}

static void add_hooks(struct file_plan *plan, const struct bundle *bundle, const struct hook *hooks,
                      size_t count, uint64_t (*find)(const struct elf_file *file, const char *name))
{
    for (const struct hook *hook = hooks; hook < hooks + count; hook++) {
        uint64_t address = !hook->need || bundle->needs & hook->need ? find(plan->file, hook->function) : 0;
        if (!address)
            continue;
        struct planned_site *site = plan_add_site(plan, address);
        site->operands = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 3;
        site->otherwise = arena_printf(&plan->file->arena, "cannot hook %s in %s, so %s", hook->function,
                                       plan->name, hook->otherwise);
        vector_push(&plan->file->arena, &site->handlers, hook->handler);
    }
}

/* A stripped program has no name for LeakSanitizer's code. Only the C library and a sanitizer export both of
 * these functions. */
void hook_sites_add_inner(struct file_plan *plan)
{
    if (!elf_file_export(plan->file, "pthread_create") || !elf_file_export(plan->file, "malloc") ||
        elf_file_export(plan->file, "__libc_start_main"))
        return;
    address_list loads = constant_find_loads(&plan->file->arena, plan->file, CHECKER_CLONE_FLAGS);
    vector_each(address, &loads) {
        struct planned_site *site = plan_add_site(plan, *address);
        site->otherwise = "cannot hook LeakSanitizer, which will refuse to run";
        vector_push(&plan->file->arena, &site->handlers, "agent_hook_tracer");
    }
}

/* Before glibc 2.34, threads and timers have libraries of their own. */
static bool is_c_library(const struct elf_file *file)
{
    return elf_file_export(file, "__libc_start_main") || elf_file_export(file, "_rtld_global") ||
           elf_file_export(file, "pthread_create") || elf_file_export(file, "timer_create");
}

void hook_sites_add(struct file_plan *plan, const struct bundle *bundle)
{
    vector_each(hook, &plan->needs.adapter.hooks)
        plan_add_site(plan, hook->address)->entry_hook = hook;
    add_hooks(plan, bundle, HOOKS, COUNT_OF(HOOKS), elf_file_symbol);
    if (plan->file->go.bytes && trace_reaches_other_users())
        add_hooks(plan, bundle, GO_HOOKS, COUNT_OF(GO_HOOKS), find_go_function);
    if (bundle->program_runtime != RUNTIME_USER || !clock_takes_system_call())
        return;
    if (is_c_library(plan->file))
        add_hooks(plan, bundle, CODE_HOOKS, COUNT_OF(CODE_HOOKS), elf_file_export);
    else
        plan->hides_filters = constant_has_system_call(plan->file);
}
