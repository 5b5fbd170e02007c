/* Has the supervisor probe the exits of the function that a tail call leads to. */
#include "runtime/core/context/tail_calls.h"
#include "runtime/inprocess/agent/agent.h"

enum followed platform_follow(struct context *context, uint64_t target, uint64_t return_address)
{
    (void)return_address;
    const uint64_t *row = process_of(context)->answers[answer_row(target)];
    for (uint64_t way = 0; way < ANSWER_WAYS; way++) {
        uint64_t answer = LOAD_ACQUIRE(row[way]);
        if (answer >> ANSWER_SHIFT == target)
            return (enum followed)(answer % (1 << ANSWER_SHIFT));
    }
    return (enum followed)AGENT_ASK(context, REQUEST_FOLLOW, target);
}

HOT uint64_t platform_chain_number(struct context *context)
{
    (void)context;
    return 0;
}
