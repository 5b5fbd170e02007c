/* Makes a stopped thread run system calls of ours.
 *
 * The thread's registers and signal mask are saved on its own stack, and each call is made from a stub that
 * goes on to restore them. Normally the supervisor stops it short and restores them itself. If the supervisor
 * dies at any moment, the stub runs to its end, and the thread carries on unharmed. */
#pragma once

#include "abi/inprocess/batch.h"
#include "runtime/inprocess/injection/seccomp.h"
#include "runtime/tracee.h"

struct injection {
    pid_t tid;
    int memory;
    uint64_t stub;
    bool stub_is_borrowed;
    struct registers found;           /* as the stop had them */
    struct registers saved;           /* as the stub would restore them */
    struct vector_registers *vectors; /* NULL unless our calls could change some that matter */
    /* A call that the thread's seccomp filters would punish fails instead. Where they cannot be read, so does
     * every call, unless the caller knows that the program has just made it itself. */
    struct arena arena;
    filter_list filters;
    bool has_unknown_filters, program_maps_memory;
    const char *obstacle; /* why inject_begin() failed */
    uint64_t saved_mask;
    uint64_t frame;
    uint64_t scratch; /* STUB_SCRATCH_BYTES of the target's memory, for arguments */
    bool missed_stop, is_gone;
};

/* From now on, this word has the id of a thread for as long as it makes our calls, and otherwise 0. */
void inject_announce_in(uint32_t *word);
/* `stub` is the address of a copy of the stub. With 0, spare bytes of the target's code are borrowed for one.
 */
bool inject_begin(struct injection *injection, pid_t tid, int memory, uint64_t stub);
/* For a new program whose memory is closed to us. It runs up to its first system call, and that instruction
 * serves as the stub. There is no scratch memory, and nothing restores the thread if the supervisor dies. */
bool inject_begin_at_next_call(struct injection *injection, pid_t tid);
/* The result, or minus the error. */
int64_t inject_call(struct injection *injection, const uint64_t *call);
#define INJECT(injection, ...) inject_call(injection, (const uint64_t[7]){__VA_ARGS__})
/* Maps private memory anywhere. */
int64_t inject_map(struct injection *injection, uint64_t size, uint64_t protection);
/* Calls a function. If it would wait for a lock, it is abandoned there. */
void inject_function(struct injection *injection, uint64_t function);
/* Whether LOADER_SIGNAL can stop a new program, and neither a filter nor a probe in the kernel would notice.
 */
bool inject_can_signal(const struct injection *injection);
/* For such a program: copies the batch to `place`, and has the agent's `function` run
 * it. False if it has not been run. */
bool inject_batch(struct injection *injection, uint64_t function, uint64_t place, struct batch *batch,
                  int64_t results[BATCH_CALLS]);
/* Instead of inject_end(): the thread will make this call when it is let go, and the stub will restore it. */
bool inject_last_call(struct injection *injection, const uint64_t *call);
/* Leaves the thread stopped, with its registers and mask as they were. */
void inject_end(struct injection *injection);

/* Before a thread that may have made our calls goes on, with no signal: sees to it that one which has come
 * meanwhile interrupts the call that it was in. */
void inject_before_release(pid_t tid);

/* Opens the memory of a new process that is not dumpable, through the agent's agent_show_memory. -1 on
 * failure. `mappings` gets what mappings_keep() gives. */
int inject_open_hidden_memory(pid_t tid, uint64_t function, int *mappings);

/* Lets a thread that is stopped inside a system call finish it. False if it died. */
bool inject_finish_system_call(pid_t tid);
