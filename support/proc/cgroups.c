#include "support/proc/cgroups.h"

#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"

/* One hierarchy, where it is mounted. */
struct hierarchy {
    const char *controllers;
    const char *folder;
    const char *top;   /* the path of the cgroup that the folder is */
    const char *start; /* the path of the cgroup at which those in /proc start */
};

static VECTOR(struct hierarchy) hierarchies;

static bool list_has(const char *list, const char *word, size_t length)
{
    for (const char *item = list; *item; item += *item == ',') {
        size_t size = strcspn(item, ",");
        if (size == length && strncmp(item, word, length) == 0)
            return true;
        item += size;
    }
    return false;
}

bool cgroup_has_controller(const struct cgroup *cgroup, const char *name)
{
    return list_has(cgroup->controllers, name, strlen(name));
}

/* Each line is NUMBER:CONTROLLERS:PATH. */
static cgroup_list read_cgroups(struct arena *arena, pid_t tid)
{
    cgroup_list found = {0};
    char *text = file_read_text(arena, arena_printf(arena, "/proc/%d/cgroup", tid));
    for (char *line; (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line)
            vector_push(arena, &found, (struct cgroup){controllers, line});
    }
    return found;
}

static bool climbs(const char *path)
{
    return strncmp(path, "/..", strlen("/..")) == 0 && (!path[strlen("/..")] || path[strlen("/..")] == '/');
}

/* A mount from above our namespace's root shows only how far above it is, as "/../..". That root is then the
 * folder so far down under which we find ourselves. */
static const char *find_start(struct arena *arena, const char *folder, const char *above, const char *own)
{
    const char *pattern = folder;
    for (; climbs(above); above += strlen("/.."))
        pattern = arena_printf(arena, "%s/*", pattern);
    glob_t candidates = {0};
    const char *start = NULL;
    const char *line = arena_printf(arena, "\n%d\n", getpid());
    glob(pattern, GLOB_ONLYDIR | GLOB_NOESCAPE, NULL, &candidates);
    for (size_t i = 0; i < candidates.gl_pathc && !start && !*above; i++) {
        const char *members =
            file_read_text(arena, arena_printf(arena, "%s%s/cgroup.procs", candidates.gl_pathv[i], own));
        if (members && strstr(arena_printf(arena, "\n%s", members), line))
            start = arena_printf(NULL, "%s", candidates.gl_pathv[i] + strlen(folder));
    }
    globfree(&candidates);
    return start;
}

/* Of a hierarchy's mounts, the one that shows the most is kept. */
static void add_mount(struct arena *arena, const struct cgroup *own, const char *root, const char *folder)
{
    const char *start = climbs(root) ? find_start(arena, folder, root, own->path) : "";
    const char *top = climbs(root) || !root[1] ? "" : root;
    struct hierarchy *known = NULL;
    vector_each(hierarchy, &hierarchies)
        known = strcmp(hierarchy->controllers, own->controllers) == 0 ? hierarchy : known;
    if (!start || (known && strlen(start) <= strlen(known->start) && strlen(top) >= strlen(known->top)))
        return;
    struct hierarchy mount = {arena_printf(NULL, "%s", own->controllers), arena_printf(NULL, "%s", folder),
                              arena_printf(NULL, "%s", top), start};
    if (known)
        *known = mount;
    else
        vector_push(NULL, &hierarchies, mount);
}

/* A line is: ID PARENT DEVICE ROOT FOLDER OPTIONS... - TYPE SOURCE OPTIONS */
static void read_mounts(void)
{
    struct arena arena = {0};
    cgroup_list own = read_cgroups(&arena, getpid());
    struct buffer table = {0};
    file_read("/proc/self/mountinfo", SIZE_MAX, &table);
    char *text = buffer_finish(&table, &arena);
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *type = strstr(line, " - cgroup");
        if (!type)
            continue;
        bool is_unified = type[strlen(" - cgroup")] == '2';
        const char *options = strrchr(line, ' ') + 1;
        for (int i = 0; i < 3; i++)
            strsep(&line, " ");
        const char *root = strsep(&line, " ");
        const char *folder = strsep(&line, " ");
        vector_each(cgroup, &own)
            if (folder &&
                (is_unified ? !*cgroup->controllers
                            : list_has(options, cgroup->controllers, strcspn(cgroup->controllers, ","))))
                add_mount(&arena, cgroup, root, folder);
    }
    arena_free(&arena);
}

static void know_mounts(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_mounts);
}

static const struct hierarchy *hierarchy_of(const struct cgroup *cgroup)
{
    know_mounts();
    vector_each(hierarchy, &hierarchies)
        if (strcmp(hierarchy->controllers, cgroup->controllers) == 0)
            return hierarchy;
    return NULL;
}

static const char *join(struct arena *arena, const char *start, const char *path)
{
    size_t length = strlen(start);
    for (; length && climbs(path); path += strlen("/.."))
        length = (size_t)((const char *)memrchr(start, '/', length) - start);
    if (!length)
        return *path ? path : "/";
    return arena_printf(arena, "%.*s%s", (int)length, start, strcmp(path, "/") == 0 ? "" : path);
}

cgroup_list cgroups_of(struct arena *arena, pid_t tid)
{
    cgroup_list found = read_cgroups(arena, tid);
    vector_each(cgroup, &found) {
        const struct hierarchy *hierarchy = hierarchy_of(cgroup);
        cgroup->path = hierarchy ? join(arena, hierarchy->start, cgroup->path) : cgroup->path;
    }
    return found;
}

/* What follows a folder in a path, or NULL if the path is not in it. */
static const char *rest_after(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') ? path + length
                                                                                        : NULL;
}

uint64_t cgroup_inode(const struct cgroup *cgroup)
{
    const struct hierarchy *hierarchy = hierarchy_of(cgroup);
    const char *rest = hierarchy && !climbs(cgroup->path) ? rest_after(cgroup->path, hierarchy->top) : NULL;
    char *folder = rest ? arena_printf(NULL, "%s%s", hierarchy->folder, rest) : NULL;
    struct stat status;
    bool exists = folder && stat(folder, &status) == 0;
    free(folder);
    return exists ? status.st_ino : 0;
}

const char *cgroup_of_folder(struct arena *arena, const char *folder)
{
    know_mounts();
    /* Version 1 has links, such as cpu for cpu,cpuacct. */
    const char *real = file_real_path(arena, folder);
    vector_each(hierarchy, &hierarchies) {
        const char *rest = rest_after(real ? real : folder, hierarchy->folder);
        if (rest)
            return arena_printf(arena, "%s%s", hierarchy->top, *rest || *hierarchy->top ? rest : "/");
    }
    return NULL;
}
