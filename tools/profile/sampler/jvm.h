/* Asking a running HotSpot JVM to write its map of generated code, by the protocol that jcmd uses. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `folder` is a descriptor of the process's /tmp, and `own_pid` its number in its own namespace. */
bool jvm_write_map(pid_t pid, pid_t own_pid, int folder);
