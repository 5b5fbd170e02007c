#include "trace/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/memory.h"

bool make_folders(const char *path)
{
    char *copy = arena_text(NULL, path, strlen(path));
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, S_IRWXU);
        *slash = '/';
    }
    free(copy);
    struct stat status;
    return mkdir(path, S_IRWXU) == 0 ||
           (errno == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}
