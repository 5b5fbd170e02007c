#include "support/system/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TEXT_LIMIT = 64 << 20
};

bool file_read_descriptor(int descriptor, size_t limit, struct buffer *content)
{
    char chunk[16384];
    for (;;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, chunk, sizeof chunk));
        if (count < 0)
            return false;
        buffer_append(content, chunk, (size_t)count);
        if (count == 0)
            return true;
        if (content->length > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

bool file_read(const char *path, size_t limit, struct buffer *content)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = descriptor >= 0 && file_read_descriptor(descriptor, limit, content);
    file_close(&descriptor);
    return ok;
}

char *file_read_text(struct arena *arena, const char *path)
{
    struct buffer content = {0};
    if (file_read(path, TEXT_LIMIT, &content))
        return buffer_finish(&content, arena);
    buffer_free(&content);
    return NULL;
}

bool file_write_descriptor(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool write_and_close(int descriptor, const void *bytes, size_t size)
{
    if (descriptor < 0)
        return false;
    if (file_write_descriptor(descriptor, bytes, size))
        return close(descriptor) == 0;
    file_close(&descriptor);
    return false;
}

int file_create_privately(const char *path)
{
    struct stat status;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, PRIVATE_FILE);
    /* It may have existed. Some file systems have no modes to change. */
    if (descriptor >= 0 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode))
        fchmod(descriptor, PRIVATE_FILE);
    return descriptor;
}

static bool replace(const char *path, const void *bytes, size_t size, mode_t mode)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_and_close(mode == PRIVATE_FILE ? file_create_privately(path)
                                                    : open(path, O_WRONLY | O_TRUNC | O_CLOEXEC),
                               bytes, size);

    char *draft = arena_printf(NULL, "%s.%d.new", path, getpid());
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool ok = write_and_close(descriptor, bytes, size) && rename(draft, path) == 0;
    int cause = errno;
    if (!ok && descriptor >= 0)
        unlink(draft);
    free(draft);
    errno = cause;
    return ok;
}

bool file_replace(const char *path, const void *bytes, size_t size)
{
    return replace(path, bytes, size, DEFFILEMODE);
}

bool file_replace_privately(const char *path, const void *bytes, size_t size)
{
    return replace(path, bytes, size, PRIVATE_FILE);
}

/* The user can swap names in their folder meanwhile, so no link to a file elsewhere is taken. */
void file_give_to_sudo_user(const char *path)
{
    const char *user = getenv("SUDO_UID");
    if (!user || geteuid() != 0)
        return;
    const char *name = file_base_name(path);
    char *parent = arena_printf(NULL, "%.*s.", (int)(name - path), path);
    int folder = open(parent, O_PATH | O_CLOEXEC);
    int file = folder < 0 ? -1 : openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat place;
    struct stat status;
    if (file >= 0 && fstat(folder, &place) == 0 && place.st_uid == strtoul(user, NULL, 10) &&
        fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
        TEMP_FAILURE_RETRY(fchownat(file, "", place.st_uid, place.st_gid, AT_EMPTY_PATH));
    file_close(&file);
    file_close(&folder);
    free(parent);
}

static bool is_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    errno = EISDIR;
    return !S_ISDIR(status.st_mode) && access(path, X_OK) == 0;
}

char *file_find_program(struct arena *arena, const char *name)
{
    if (strchr(name, '/'))
        return is_runnable(name) ? arena_text(arena, name, strlen(name)) : NULL;
    const char *folders = getenv("PATH");
    if (!folders)
        folders = "/usr/local/bin:/usr/bin:/bin";
    for (;;) {
        int length = (int)strcspn(folders, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", length ? length : 1, length ? folders : ".", name);
        if (is_runnable(path))
            return arena_text(arena, path, strlen(path));
        if (!folders[length])
            break;
        folders += length + 1;
    }
    errno = ENOENT;
    return NULL;
}

const char *file_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool file_is(const char *path, const struct stat *status)
{
    struct stat own;
    return stat(path, &own) == 0 && own.st_dev == status->st_dev && own.st_ino == status->st_ino;
}

bool file_is_same(const char *first, const char *second)
{
    struct stat status;
    return first && second && stat(first, &status) == 0 && file_is(second, &status);
}

char *file_real_path(struct arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_text(arena, resolved, strlen(resolved)) : NULL;
}

char *file_real_path_in(struct arena *arena, const char *root, const char *path)
{
    enum {
        MOST_LINKS = 40 /* as in the kernel */
    };
    if (!*root)
        return file_real_path(arena, path);
    const char *done = "";
    char *rest = arena_printf(arena, "%s", path);
    int links = 0;
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0 && *done)
            done = arena_text(arena, done, (size_t)(strrchr(done, '/') - done));
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        const char *target = file_read_link(arena, arena_printf(arena, "%s%s/%s", root, done, name));
        if (!target && errno != EINVAL)
            return NULL;
        if (target && ++links > MOST_LINKS) {
            errno = ELOOP;
            return NULL;
        }
        if (target)
            rest = arena_printf(arena, "%s/%s", target, rest ? rest : "");
        done = !target ? arena_printf(arena, "%s/%s", done, name) : *target == '/' ? "" : done;
    }
    return arena_printf(arena, "%s", *done ? done : "/");
}

text_list file_glob_in(struct arena *arena, const char *root, const char *pattern)
{
    struct buffer whole = {0};
    for (const char *next = root; *next; next++)
        buffer_printf(&whole, strchr("*?[\\", *next) ? "\\%c" : "%c", *next);
    buffer_printf(&whole, "%s%s", *root && *pattern != '/' ? "/" : "", pattern);
    glob_t found = {0};
    text_list paths = {0};
    glob(buffer_finish(&whole, arena), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = file_real_path_in(arena, root, found.gl_pathv[i] + strlen(root));
        if (path)
            vector_push(arena, &paths, path);
    }
    globfree(&found);
    return paths;
}

char *file_read_link(struct arena *arena, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length < 0 ? NULL : arena_text(arena, target, (size_t)length);
}

char *file_former_path(struct arena *arena, const char *path)
{
    static const char DELETED[] = " (deleted)";
    char *target = strncmp(path, "/proc/", strlen("/proc/")) == 0 ? file_read_link(NULL, path) : NULL;
    const char *text = target ? target : path;
    size_t length = strlen(text);
    if (length > strlen(DELETED) && strcmp(text + length - strlen(DELETED), DELETED) == 0)
        length -= strlen(DELETED);
    char *former = arena_text(arena, text, length);
    free(target);
    return former;
}

bool file_has_library_name(const char *path, const char *glob)
{
    struct arena arena = {0};
    const char *former = file_former_path(&arena, path);
    const char *name = file_base_name(former);
    name += strncmp(name, "memfd:", strlen("memfd:")) == 0 ? strlen("memfd:") : 0;
    bool matches =
        strchr(glob, '/')
            ? strcmp(glob, former) == 0 || fnmatch(glob, former, 0) == 0 || file_is_same(glob, path)
            : strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0 ||
                  (strstr(name, ".so") &&
                   fnmatch(arena_printf(&arena, "?(lib)%s?([-.]*)", glob), name, FNM_EXTMATCH) == 0);
    arena_free(&arena);
    return matches;
}

void file_close(int *descriptor)
{
    int cause = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = cause;
}
