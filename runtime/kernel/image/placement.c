/* A thread's cgroup and its own ids, from the kernel's structures. No lock is taken. What a thread points to
 * is freed only after a grace period, and a read that fails gives 0. */
#include "runtime/core/builtins.h"
#include "runtime/core/context/containers.h"

enum {
    DEEPEST_CGROUP = 32
};

static const struct placement_offsets *const at = &core_settings.placement;

static uint64_t word_at(struct context *context, uint64_t address)
{
    uint64_t *word = &hit_of(context)->fetched;
    return platform_read(context, SPACE_KERNEL, word, address, sizeof *word) ? *word : 0;
}

static bool is_described(struct context *context)
{
    if (!at->cgroups)
        error_raise(context, FAILURE_ERROR,
                    "this takes a kernel with cgroups, and the BTF that describes them");
    return at->cgroups;
}

/* The struct kernfs_node of the cgroup that counts. */
static uint64_t cgroup_node(struct context *context)
{
    uint64_t set = word_at(context, (uint64_t)builtin_task_current(context) + at->cgroups);
    for (uint64_t i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (!at->controllers[i])
            continue;
        uint64_t cgroup = word_at(context, word_at(context, set + at->controllers[i]) + at->cgroup);
        if (!(uint32_t)word_at(context, word_at(context, cgroup + at->root) + at->hierarchy))
            continue;
        uint64_t node = word_at(context, cgroup + at->node);
        if (word_at(context, node + at->parent))
            return node;
    }
    return word_at(context, word_at(context, set + at->unified) + at->node);
}

int64_t builtin_placement(struct context *context, int64_t kind)
{
    if (!is_described(context))
        return 0;
    if (kind == PLACEMENT_CGROUP)
        return (int64_t)word_at(context, cgroup_node(context) + at->id);
    uint64_t task = (uint64_t)builtin_task_current(context);
    task = kind == PLACEMENT_PID ? word_at(context, task + at->group_leader) : task;
    uint64_t pid = word_at(context, task + at->thread_pid);
    uint64_t level = pid ? (uint32_t)word_at(context, pid + at->level) : 0;
    return pid ? (uint32_t)word_at(context, pid + at->numbers + level * at->number_size) : 0;
}

/* A name is an allocation of its own, so a word that has part of it can be read whole. */
static void append_name(struct context *context, struct string *path, uint64_t node)
{
    uint64_t address = word_at(context, node + at->name);
    string_append_bytes(path, "/", 1);
    for (uint64_t read = 0, count = sizeof read; count == sizeof read && read < CGROUP_PATH_BYTES;
         read += count) {
        count = 0;
        for (uint64_t word = word_at(context, address + read); word & UINT8_MAX; word >>= 8)
            count++;
        string_append_bytes(path, (const char *)&hit_of(context)->fetched, count);
    }
}

void builtin_cgroup_path(struct context *context, struct string *result)
{
    string_set_bytes(result, result->bytes, 0);
    if (!is_described(context))
        return;
    uint64_t own = cgroup_node(context);
    uint64_t depth = 0;
    for (uint64_t node = own; depth <= DEEPEST_CGROUP && (node = word_at(context, node + at->parent));)
        depth++;
    if (depth > DEEPEST_CGROUP)
        error_raise(context, FAILURE_ERROR, "the cgroup's path is too long");
    if (!depth)
        string_append_bytes(result, "/", 1);
    while (depth-- && !hit_of(context)->failure) {
        uint64_t node = own;
        for (uint64_t i = 0; i < depth; i++)
            node = word_at(context, node + at->parent);
        append_name(context, result, node);
    }
}
