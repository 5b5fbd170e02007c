/* A thread's seccomp filters, read so that no injected system call is one that they would kill it for. */
#pragma once

#include <linux/filter.h>
#include <stdint.h>
#include <sys/types.h>

#include "support/vector.h"

typedef VECTOR(struct sock_fprog) filter_list;

/* For the only thread of its process, which stays stopped until this is called with 0: saves asking the
 * kernel again. */
void seccomp_remember(pid_t tid);
bool seccomp_is_on(pid_t tid);
/* Whether any system call of ours would kill it. */
bool seccomp_is_strict(pid_t tid);
bool seccomp_is_stricter_than_ours(pid_t tid);
/* Why system calls cannot be injected into the thread, or NULL. It need not be stopped. */
const char *seccomp_obstacle(pid_t tid);
/* The filters of a stopped thread. It leaves them out if they are only those that tscript itself is under. */
bool seccomp_read(struct arena *arena, pid_t tid, filter_list *filters);
/* Whether the call would run, or merely fail. `call` is its number and six arguments. */
bool seccomp_tolerates(const filter_list *filters, const uint64_t *call, uint64_t address);
/* Whether it would run. */
bool seccomp_allows(const filter_list *filters, const uint64_t *call, uint64_t address);
