/* Processes: lists of them, their limits, and running a helper such as make or a decompressor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "support/buffer.h"
#include "support/vector.h"

typedef VECTOR(pid_t) pid_list;

bool pid_list_has(const pid_list *list, pid_t pid);
/* The entries of a folder whose names are numbers, such as processes, threads or descriptors. */
pid_list pid_list_of_folder(struct arena *arena, const char *folder);

/* Whether the kernel runs this thread on a process's behalf, as for io_uring. It never runs the program's
 * code. */
bool thread_is_kernel_worker(pid_t tid);
/* A thread whose folder in /proc shows the process's memory and files. The first one's does not once it has
 * ended, though the others go on. */
pid_t process_live_thread(pid_t pid);

/* Lets this process open as many files as it may. The children that it starts afterwards inherit that. */
void process_raise_file_limit(void);

/* `arguments` ends with NULL. `input` is a descriptor, or negative for none. What the program writes is added
 * to `output`, with its standard error if `with_errors`. Returns its exit status, or -1 if it did not run or
 * exit. */
int process_run(const char *const *arguments, int input, bool with_errors, struct buffer *output);

/* As /proc/PID/limits names them */
#define LIMIT_OF_ADDRESS_SPACE "Max address space"
#define LIMIT_OF_FILE_SIZE "Max file size"

/* Whether that soft limit is known to be infinite. prlimit() would take CAP_SYS_RESOURCE for another user's
 * process, which a container seldom has. */
bool process_is_unlimited(pid_t tid, const char *limit);
