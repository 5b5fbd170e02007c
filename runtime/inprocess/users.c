/* Keeps what a script has gathered from one user away from another.
 *
 * A process can read all of the region. Targets of several users get uprobes from the start, but one that
 * runs as root can also become another user later, as under su. So a run has at most one *reader*, who is the
 * only user other than root with the region mapped, and from then on only that user's hits are handled. A
 * process that cannot be the reader, as others have had hits or another user is, loses its view of the region
 * before it drops its privilege. Where no hook sees that coming, runtime/follow/users.c finds it afterwards.
 */
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/inprocess/space.h"

bool users_are_guarded(const struct agents *agents)
{
    return agents->bundle->needs & NEEDS_PRIVACY && trace_reaches_other_users();
}

void users_note_hits(const struct thread *thread)
{
    struct agents *agents = thread->space->agents;
    struct worker *worker = region_place(&agents->memory->region, thread->worker);
    if (!thread->worker || !COMPARE_AND_SWAP(worker->has_had_hit, true, false))
        return;
    agents->has_many_sources |= agents->source && agents->source != thread->pid;
    agents->source = thread->pid;
}

static bool has_others_hits(struct agents *agents, pid_t pid)
{
    vector_each(space, &agents->spaces)
        vector_each(thread, &(*space)->threads)
            users_note_hits(*thread);
    return agents->has_many_sources || (agents->source && agents->source != pid);
}

static void bar(struct space *space, bool is_barred)
{
    space->is_barred = is_barred;
    if (space->agent && !space->is_new_copy)
        PROCESS_WRITE(space, is_barred, is_barred);
}

static void bar_others(const struct space *own, bool are_barred)
{
    vector_each(space, &own->agents->spaces)
        if (*space != own)
            bar(*space, are_barred);
}

/* A first hit says so, and then looks whether it is barred. So with the barrier, either it is seen or it
 * stops. */
static bool become_reader(const struct thread *thread, uid_t user)
{
    struct agents *agents = thread->space->agents;
    if (agents->reader || has_others_hits(agents, thread->pid))
        return agents->reader == user;
    bar_others(thread->space, true);
    syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
    if (has_others_hits(agents, thread->pid))
        bar_others(thread->space, false);
    else
        agents->reader = user;
    return agents->reader;
}

bool users_admit(const struct thread *thread)
{
    struct subject subject = {0};
    if (!users_are_guarded(thread->space->agents) || !tracee_describe_ids(thread->tid, &subject))
        return true;
    /* A setuid program has the secrets of its owner, and is hidden from whoever started it. */
    if (subject.euid && !become_reader(thread, (uid_t)subject.euid))
        return false;
    thread->space->has_left_root = subject.euid;
    thread->space->is_barred = !subject.euid && thread->space->agents->reader;
    return true;
}

/* Any mapping of the memory file could be made to grow over the rest. In its place the agent finds zeros,
 * which say that the run is over. */
static bool cut_off(const struct thread *thread)
{
    struct space *space = thread->space;
    struct injection injection;
    if (!inject_begin(&injection, thread->tid, space->memory, agent_stub(space)))
        return false;
    bool ok = INJECT(&injection, SYS_mmap, agent_liveness(space), MAPPING_ALIGNMENT + space->mapped,
                     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
                     UINT64_MAX, 0) >= 0;
    vector_each(module, &space->modules)
        ok &= !(*module)->interpreter || adapter_switch_off(&injection, *module);
    inject_end(&injection);
    vector_each(other, &space->threads)
        if (ok && *other != thread)
            thread_abandon_hit(*other);
    return ok;
}

void users_change(const struct thread *thread, uid_t user)
{
    struct space *space = thread->space;
    if (!users_are_guarded(space->agents))
        return;
    space->has_left_root = true;
    if (become_reader(thread, user))
        bar(space, false);
    else if (cut_off(thread))
        space_note_trouble(space, "no more hits are handled",
                           "it has become " USERS_CONFLICT "; --runtime=bpf can probe it");
    else
        space_note_trouble(space, "the script's data cannot be hidden",
                           "it has become " USERS_CONFLICT "; use --runtime=bpf");
}
