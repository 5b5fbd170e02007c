/* Runs before the program's first instruction, on its stack, and with no block. */
#include "abi/inprocess/batch.h"
#include "runtime/inprocess/agent/agent.h"

enum {
    UNBLOCK = 1
};

void agent_run_batch(const struct batch *batch, int64_t *results)
{
    for (uint64_t i = 0; i < batch->count; i++) {
        uint64_t words[BATCH_CALL_WORDS];
        for (uint64_t j = 0; j < BATCH_CALL_WORDS; j++)
            words[j] = j && j == batch->calls[i].descriptor ? (uint64_t)*results : batch->calls[i].words[j];
        results[i] =
            cpu_system_call((int64_t)words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
    }
    system_call(CALL_rt_sigprocmask, UNBLOCK, (uint64_t)&batch->signals, 0, sizeof batch->signals);
}
