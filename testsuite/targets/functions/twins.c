/* Coroutines that copy one stack, and whose calls are alike in every register that a function must keep. They
 * go on in another order than they began. */
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "../optimiser.h"

enum {
    COUNT = 40,
    STACK_BYTES = 1 << 15
};

static char stack[STACK_BYTES], saved[COUNT][STACK_BYTES];
static ucontext_t scheduler, model, contexts[COUNT];
static volatile long current, total;

APART static long yield(long number)
{
    swapcontext(&contexts[number], &scheduler);
    return 3 * number;
}

APART static long via_tail(long number)
{
    return yield(number);
}

APART static long via_call(long number)
{
    long result = via_tail(number);
    KEEP(result);
    return result;
}

static void body(void)
{
    long result = via_call(current);
    total += result;
}

int main(void)
{
    getcontext(&model);
    model.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    model.uc_link = &scheduler;
    for (current = 0; current < COUNT; current++) {
        contexts[current] = model;
        makecontext(&contexts[current], body, 0);
        swapcontext(&scheduler, &contexts[current]);
        memcpy(saved[current], stack, sizeof stack);
    }
    for (long turn = 0; turn < COUNT; turn++) {
        memcpy(stack, saved[turn * 7 % COUNT], sizeof stack);
        swapcontext(&scheduler, &contexts[turn * 7 % COUNT]);
    }
    printf("via_call %d %ld\nvia_tail %d %ld\n", COUNT, total, COUNT, total);
    return 0;
}
