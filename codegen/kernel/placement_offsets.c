#include "codegen/kernel/placement_offsets.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <string.h>

#include "probes/typed/typed.h"

struct search {
    const struct btf *btf;
    bool has_failed;
};

static uint64_t member(struct search *search, const char *type, const char *name)
{
    int64_t offset = typed_offset(search->btf, type, name);
    search->has_failed |= offset < 0;
    return (uint64_t)offset;
}

/* 0 if the kernel was built without it. */
static uint64_t controller_offset(struct search *search, const char *name)
{
    char wanted[sizeof "memory_cgrp_id"];
    snprintf(wanted, sizeof wanted, "%s_cgrp_id", name);
    int32_t number = btf__find_by_name_kind(search->btf, "cgroup_subsys_id", BTF_KIND_ENUM);
    const struct btf_type *type = number > 0 ? btf__type_by_id(search->btf, (uint32_t)number) : NULL;
    for (size_t i = 0; type && i < btf_vlen(type); i++)
        if (strcmp(btf__name_by_offset(search->btf, btf_enum(type)[i].name_off), wanted) == 0)
            return member(search, "css_set", "subsys") + (uint64_t)btf_enum(type)[i].val * sizeof(uint64_t);
    return 0;
}

struct placement_offsets placement_offsets_find(const struct btf *btf)
{
    static const char *const NAMES[CGROUP_CONTROLLERS] = CGROUP_CONTROLLER_NAMES;
    struct search search = {btf, false};
    int32_t upid = btf__find_by_name_kind(btf, "upid", BTF_KIND_STRUCT);
    /* Linux 6.15 renamed it. */
    const char *parent = typed_offset(btf, "kernfs_node", "parent") < 0 ? "__parent" : "parent";
    struct placement_offsets found = {
        .group_leader = member(&search, "task_struct", "group_leader"),
        .thread_pid = member(&search, "task_struct", "thread_pid"),
        .cgroups = member(&search, "task_struct", "cgroups"),
        .level = member(&search, "pid", "level"),
        .numbers = member(&search, "pid", "numbers"),
        .number_size = upid > 0 ? (uint64_t)btf__resolve_size(btf, (uint32_t)upid) : 0,
        .unified = member(&search, "css_set", "dfl_cgrp"),
        .cgroup = member(&search, "cgroup_subsys_state", "cgroup"),
        .node = member(&search, "cgroup", "kn"),
        .root = member(&search, "cgroup", "root"),
        .hierarchy = member(&search, "cgroup_root", "hierarchy_id"),
        .parent = member(&search, "kernfs_node", parent),
        .name = member(&search, "kernfs_node", "name"),
        .id = member(&search, "kernfs_node", "id"),
    };
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
        found.controllers[i] = controller_offset(&search, NAMES[i]);
    return search.has_failed ? (struct placement_offsets){0} : found;
}
