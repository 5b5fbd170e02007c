/* What a cgroup's path says of a container, and where the kernel keeps that path. It is freestanding, so that
 * handlers and --container read a path alike.
 *
 * Docker, containerd, CRI-O and Podman put a container's id in the name of its cgroup, bare or with a prefix:
 *
 *     /docker/ID
 *     /kubepods/burstable/podUID/ID
 *     /kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podUID.slice/cri-containerd-ID.scope
 *
 * Where containers nest, the innermost counts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    CGROUP_PATH_BYTES = 512,
    CONTAINER_ID_LENGTH = 64,
    POD_UID_LENGTH = 36,
    STATIC_POD_UID_LENGTH = 32,
    CGROUP_CONTROLLERS = 3,
};

/* A thread has a cgroup in each hierarchy. The one that counts is the first of these of version 1 in which it
 * is not in the root, and otherwise that of version 2. */
#define CGROUP_CONTROLLER_NAMES {"pids", "memory", "cpu"}

/* Where a thread runs. An id is 0, and the path is empty, if it is not known. */
struct thread_placement {
    uint64_t cgroup_id;
    uint32_t own_pid, own_tid; /* as its own pid namespace numbers them */
    char cgroup[CGROUP_PATH_BYTES];
};

/* Offsets in the kernel's structures. All are 0 if any is not known. */
struct placement_offsets {
    uint64_t group_leader, thread_pid, cgroups;        /* in struct task_struct */
    uint64_t level, numbers, number_size;              /* in struct pid */
    uint64_t unified, controllers[CGROUP_CONTROLLERS]; /* in struct css_set */
    uint64_t cgroup;                                   /* in struct cgroup_subsys_state */
    uint64_t node, root;                               /* in struct cgroup */
    uint64_t hierarchy;                                /* in struct cgroup_root */
    uint64_t parent, name, id;                         /* in struct kernfs_node */
};

/* Part of a path. Its length is 0 if there is none. */
struct path_part {
    uint64_t start, length;
};

static inline bool cgroup_is_digit(char letter)
{
    return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'f');
}

static inline bool cgroup_has_before(const char *path, uint64_t end, const char *word, uint64_t length)
{
    for (uint64_t i = 0; i < length; i++)
        if (end < length || path[end - length + i] != word[i])
            return false;
    return true;
}

static inline bool cgroup_file_is(const char *path, uint64_t length, const char *name, uint64_t name_length)
{
    return cgroup_has_before(path, length, name, name_length) &&
           (length == name_length || path[length - name_length - 1] == '/');
}

/* Whether a write to a cgroup's file of this name moves a thread there. */
static inline bool cgroup_file_moves_tasks(const char *path, uint64_t length)
{
    return cgroup_file_is(path, length, "cgroup.procs", sizeof "cgroup.procs" - 1) ||
           cgroup_file_is(path, length, "cgroup.threads", sizeof "cgroup.threads" - 1) ||
           cgroup_file_is(path, length, "tasks", sizeof "tasks" - 1);
}

/* CRI-O and Podman give a container's monitor a cgroup with the same id. */
static inline struct path_part cgroup_find_container(const char *path, uint64_t length)
{
    for (uint64_t end = length; end > CONTAINER_ID_LENGTH; end--) {
        uint64_t start = end;
        while (start && cgroup_is_digit(path[start - 1]))
            start--;
        if (end - start == CONTAINER_ID_LENGTH)
            return cgroup_has_before(path, start, "conmon-", sizeof "conmon-" - 1)
                       ? (struct path_part){0, 0}
                       : (struct path_part){start, CONTAINER_ID_LENGTH};
        end = start ? start : 1;
    }
    return (struct path_part){0, 0};
}

/* In the name of one of systemd's slices, the dashes of a uid are underscores. */
static inline struct path_part cgroup_find_pod(const char *path, uint64_t length)
{
    for (uint64_t start = length; start; start--) {
        if (path[start - 1] != 'd' || !cgroup_has_before(path, start, "pod", sizeof "pod" - 1))
            continue;
        uint64_t end = start;
        while (end < length && (cgroup_is_digit(path[end]) || path[end] == '-' || path[end] == '_'))
            end++;
        if (end - start == POD_UID_LENGTH || end - start == STATIC_POD_UID_LENGTH)
            return (struct path_part){start, end - start};
    }
    return (struct path_part){0, 0};
}
