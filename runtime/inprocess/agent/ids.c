/* Who the thread is, and where it runs. The supervisor says so, and says how long the answer may be kept. */
#include "runtime/core/context/containers.h"
#include "runtime/inprocess/agent/agent.h"

static const struct agent_ids *current_ids(struct context *context)
{
    struct agent_ids *ids = &thread_of(context)->ids;
    STORE_RELEASE(worker_of(context)->has_used_ids, true);
    if (LOAD_ACQUIRE(ids->generation) != LOAD_ACQUIRE(process_of(context)->ids_generation))
        AGENT_ASK(context, REQUEST_IDS, 0);
    return ids;
}

int64_t builtin_ppid(struct context *context)
{
    return current_ids(context)->ppid;
}

int64_t builtin_uid(struct context *context)
{
    return current_ids(context)->uid;
}

int64_t builtin_gid(struct context *context)
{
    return current_ids(context)->gid;
}

int64_t builtin_effective_id(struct context *context, int64_t of_group)
{
    return of_group ? current_ids(context)->egid : current_ids(context)->euid;
}

static const struct agent_ids *ids_with(struct context *context, enum more_ids more)
{
    const struct agent_ids *ids = current_ids(context);
    if (!(ids->more & more))
        AGENT_ASK(context, REQUEST_IDS, more);
    return ids;
}

int64_t builtin_namespace(struct context *context, int64_t kind)
{
    return ids_with(context, IDS_NAMESPACES)->namespaces[(uint64_t)kind % NAMESPACE_KINDS];
}

static const struct agent_cgroup *cgroup_of(struct context *context, const struct agent_ids *ids)
{
    return &process_of(context)->cgroups[LOAD_ACQUIRE(ids->cgroup) % AGENT_CGROUPS];
}

int64_t builtin_placement(struct context *context, int64_t kind)
{
    const struct agent_ids *ids = ids_with(context, IDS_PLACEMENT);
    return placement_number(context, kind,
                            kind == PLACEMENT_CGROUP ? cgroup_of(context, ids)->id
                            : kind == PLACEMENT_PID  ? ids->own_pid
                                                     : ids->own_tid);
}

void builtin_cgroup_path(struct context *context, struct string *result)
{
    placement_path(context, result, cgroup_of(context, ids_with(context, IDS_PLACEMENT))->path);
}

int64_t agent_find_cpu(struct context *context, int64_t lifetime)
{
    struct agent_thread *thread = thread_of(context);
    uint64_t word;
    if (thread->cpu_place && guarded_load(thread->cpu_place, &word) && (int32_t)word >= 0)
        return (int32_t)word;
    int64_t now = read_clock(context, CLOCK_STEADY);
    if (now - thread->last_cpu_time >= lifetime) {
        thread->last_cpu = AGENT_ASK(context, REQUEST_CPU, 0);
        thread->last_cpu_time = now;
    }
    return thread->last_cpu;
}

int64_t builtin_cpu(struct context *context)
{
    int64_t number = cpu_number(0);
    return number < 0 ? agent_find_cpu(context, 0) : number;
}
