/* The container and the pod that a cgroup's path names, and what each runtime's placement has in common. */
#include "runtime/core/context/containers.h"

void builtin_container_in(struct context *context, struct string *result, const struct string *path)
{
    (void)context;
    struct path_part id = cgroup_find_container(path->bytes, path->length);
    string_set_bytes(result, path->bytes + id.start, id.length);
}

void builtin_pod_in(struct context *context, struct string *result, const struct string *path)
{
    (void)context;
    struct path_part uid = cgroup_find_pod(path->bytes, path->length);
    string_set_bytes(result, path->bytes + uid.start, uid.length);
    for (uint64_t i = 0; i < result->length; i++)
        if (result->bytes[i] == '_')
            result->bytes[i] = '-';
}

int64_t placement_number(struct context *context, int64_t kind, uint64_t number)
{
    if (!number)
        error_raise(context, FAILURE_ERROR,
                    kind == PLACEMENT_CGROUP
                        ? "the cgroup's id is not known, as tscript does not see its folder"
                        : "the thread has ended");
    return (int64_t)number;
}

void placement_path(struct context *context, struct string *result, const char *path)
{
    string_set_text(result, path, CGROUP_PATH_BYTES - 1);
    if (!*path)
        error_raise(context, FAILURE_ERROR, "the cgroup's path is too long, or the thread has ended");
}
