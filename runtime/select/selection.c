#include "runtime/select/selection.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/select/placement.h"
#include "runtime/tracee.h"
#include "support/proc/process_status.h"
#include "support/system/file.h"

enum {
    SHORTEST_ID = 4,
    LONGEST_THREAD_NAME = 15,
};

/* ---- What users type ---- */

bool selection_add_cgroup(struct arena *arena, struct selection *selection, const char *text,
                          struct problem *problem)
{
    /* As a line of /proc/PID/cgroup has it */
    const char *colon = isdigit((unsigned char)*text) ? strstr(text, ":/") : NULL;
    const char *mounted = cgroup_of_folder(arena, colon ? colon + 1 : text);
    const char *path = mounted && *text == '/' ? mounted : colon ? colon + 1 : text;
    size_t length = strlen(path);
    while (length && (path[length - 1] == '/' || isspace((unsigned char)path[length - 1])))
        length--;
    if (length >= CGROUP_PATH_BYTES)
        return problem_set(problem, "--cgroup takes a path of under %d bytes", CGROUP_PATH_BYTES);
    if (strncmp(path, "/sys/fs/cgroup", strlen("/sys/fs/cgroup")) == 0)
        return problem_set(
            problem, "'%s' is in no mounted hierarchy; give --cgroup a path as /proc/PID/cgroup shows it",
            text);
    text_list_add(arena, &selection->cgroups,
                  arena_printf(arena, "%s%.*s", *path == '/' || *path == '*' ? "" : "*/", (int)length, path));
    return true;
}

bool selection_add_container(struct arena *arena, struct selection *selection, const char *text,
                             struct problem *problem)
{
    /* kubectl puts the runtime first. */
    const char *scheme = strstr(text, "://");
    char *id = arena_printf(arena, "%s", scheme ? scheme + strlen("://") : text);
    size_t length = 0;
    for (; isxdigit((unsigned char)id[length]); length++)
        id[length] = (char)tolower((unsigned char)id[length]);
    if (id[length] || length < SHORTEST_ID || length > CONTAINER_ID_LENGTH)
        return problem_set(
            problem,
            "--container takes %d to %d hexadecimal digits of an id, not '%s'; 'docker ps' and "
            "'crictl ps' show the id that goes with a name",
            SHORTEST_ID, CONTAINER_ID_LENGTH, text);
    text_list_add(arena, &selection->containers, id);
    return true;
}

const char *selection_describe(struct arena *arena, const struct selection *selection)
{
    text_list words = {0};
    vector_each(name, &selection->names)
        vector_push(arena, &words, arena_printf(arena, "--name '%s'", *name));
    vector_each(path, &selection->cgroups)
        vector_push(arena, &words, arena_printf(arena, "--cgroup '%s'", **path ? *path : "/"));
    vector_each(id, &selection->containers)
        vector_push(arena, &words, arena_printf(arena, "--container %s", *id));
    return text_list_join(arena, &words, " ");
}

/* ---- Conditions ---- */

static bool is_among(const text_list *globs, const char *text, int flags)
{
    vector_each(glob, globs)
        if (strcmp(*glob, text) == 0 || fnmatch(*glob, text, flags) == 0)
            return true;
    return false;
}

static bool is_interpreter(const char *program)
{
    return fnmatch("@(ruby|python|perl|php|node|nodejs|lua|bash|dash|sh)*([0-9.])", program, FNM_EXTMATCH) ==
           0;
}

/* As many as one read gives, each with its NUL. */
static const char *read_arguments(struct arena *arena, pid_t tid, size_t *size)
{
    struct buffer content = {0};
    file_read(arena_printf(arena, "/proc/%d/cmdline", tid), 0, &content);
    *size = content.length;
    return buffer_finish(&content, arena);
}

/* A server may write a title over its arguments, such as "puma 6.4.2 (tcp://0.0.0.0:80)" or "nginx: worker".
 */
static bool has_name_in_arguments(struct arena *arena, const text_list *globs, pid_t tid, const char *program)
{
    size_t size;
    const char *first = read_arguments(arena, tid, &size);
    const char *title = arena_text(arena, first, strcspn(first, " :"));
    if (*title && is_among(globs, file_base_name(title), 0))
        return true;
    const char *script = first + strlen(first) + 1;
    while (script < first + size && *script == '-' && fnmatch("-[ce]", script, 0) != 0)
        script += strlen(script) + 1;
    return script < first + size && *script && *script != '-' && is_interpreter(program) &&
           is_among(globs, file_base_name(script), 0);
}

static bool has_name(struct arena *arena, const text_list *globs, pid_t pid, const char *name)
{
    if (!globs->count || is_among(globs, name, 0))
        return true;
    const char *link = arena_printf(arena, "/proc/%d/exe", pid);
    const char *program = file_read_link(arena, link) ? file_base_name(file_former_path(arena, link)) : name;
    return is_among(globs, program, 0) || has_name_in_arguments(arena, globs, pid, program);
}

static bool is_in_container(const text_list *ids, const struct cgroup *cgroup)
{
    struct path_part part = cgroup_find_container(cgroup->path, strlen(cgroup->path));
    vector_each(id, ids)
        if (part.length && strncmp(cgroup->path + part.start, *id, strlen(*id)) == 0)
            return true;
    return false;
}

bool selection_allows(const struct selection *selection, pid_t pid)
{
    if (!selection->cgroups.count && !selection->containers.count)
        return true;
    struct arena arena = {0};
    cgroup_list cgroups = cgroups_of(&arena, process_live_thread(pid));
    bool allows = !selection->cgroups.count;
    /* systemd's names have backslashes. */
    vector_each(cgroup, &cgroups)
        allows |= is_among(&selection->cgroups, cgroup->path, FNM_LEADING_DIR | FNM_NOESCAPE);
    allows &=
        !selection->containers.count || is_in_container(&selection->containers, placement_choose(&cgroups));
    arena_free(&arena);
    return allows;
}

/* Two runs that traced each other would each wait for the other. */
static bool is_of_tscript(const char *name)
{
    return fnmatch("@(tscript|tscript-run|" SUPERVISOR_NAME ")", name, FNM_EXTMATCH) == 0;
}

/* Such a process is in its cgroup before its exec. The child of a vfork has its parent's memory until then,
 * which must not be patched. */
static bool is_being_started(struct arena *arena, pid_t pid)
{
    size_t size;
    const char *first = read_arguments(arena, pid, &size);
    const char *second = first + strlen(first) + 1;
    return (second < first + size && strcmp(file_base_name(first), "runc") == 0 &&
            strcmp(second, "init") == 0) ||
           syscall(SYS_kcmp, pid, (pid_t)tracee_status(pid, "PPid", 10), KCMP_VM, 0, 0) == 0;
}

enum selection_verdict selection_judge(const struct selection *selection, pid_t pid, pid_t own)
{
    /* This sends nothing, and tells a process from a thread. */
    if (tgkill(pid, pid, 0) != 0 && errno == ESRCH)
        return SELECTION_NEVER;
    char name[LONGEST_THREAD_NAME + 1];
    tracee_name(pid, name);
    if (fnmatch("runc:[[]*", name, 0) == 0)
        return SELECTION_SOON;
    struct arena arena = {0};
    /* The kernel's threads and zombies have no memory. */
    bool is_met = !is_of_tscript(name) && selection_allows(selection, pid) &&
                  has_name(&arena, &selection->names, pid, name) &&
                  tracee_status(process_live_thread(pid), "VmSize", 10) && !process_descends_from(pid, own);
    enum selection_verdict verdict = !is_met                         ? SELECTION_NOT_NOW
                                     : is_being_started(&arena, pid) ? SELECTION_SOON
                                                                     : SELECTION_MET;
    arena_free(&arena);
    return verdict;
}

pid_list selection_find(struct arena *arena, const struct selection *selection, pid_t own)
{
    pid_list all = selection_is_given(selection) ? pid_list_of_folder(arena, "/proc") : (pid_list){0};
    pid_list found = {0};
    vector_each(pid, &all)
        if (selection_judge(selection, *pid, own) == SELECTION_MET)
            vector_push(arena, &found, *pid);
    return found;
}

pid_list selection_family(struct arena *arena, const struct selection *selection, const pid_list *roots,
                          pid_t own)
{
    pid_list family = roots->count ? tracee_family(arena, roots, own) : (pid_list){0};
    size_t kept = 0;
    vector_each(pid, &family) {
        char name[LONGEST_THREAD_NAME + 1] = "";
        if (selection_is_given(selection))
            tracee_name(*pid, name);
        if (!is_of_tscript(name) && selection_allows(selection, *pid))
            family.items[kept++] = *pid;
    }
    family.count = kept;
    return family;
}
