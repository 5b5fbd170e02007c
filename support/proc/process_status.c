#include "support/proc/process_status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/system/file.h"

enum {
    MAX_GENERATIONS = 256
};

static const char *value_of(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? line + strlen(key) : "";
}

bool process_status_of(pid_t tid, struct process_status *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    char *text = file_read_text(NULL, path);
    if (!text)
        return false;
    *status = (struct process_status){
        .state = *value_of(text, "\nState:\t"),
        .pid = (pid_t)strtol(value_of(text, "\nTgid:"), NULL, 10),
        .ppid = (pid_t)strtol(value_of(text, "\nPPid:"), NULL, 10),
        .tracer = (pid_t)strtol(value_of(text, "\nTracerPid:"), NULL, 10),
        .user = (uid_t)strtoul(value_of(text, "\nUid:"), NULL, 10),
        .has_memory = *value_of(text, "\nVmSize:"),
    };
    const char *name = value_of(text, "Name:\t");
    snprintf(status->name, sizeof status->name, "%.*s", (int)strcspn(name, "\n"), name);
    free(text);
    return true;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    struct process_status status;
    for (int i = 0; i < MAX_GENERATIONS && pid != ancestor && process_status_of(pid, &status); i++)
        pid = status.ppid;
    return pid == ancestor;
}
