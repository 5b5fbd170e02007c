/* Following a call through its tail calls. tail_calls.c describes it. */
#pragma once

#include "abi/tail_calls.h"
#include "runtime/core/builtins.h"

/* Each runtime provides these. The first has the end of the current call probed, and may wait for that. */
enum followed platform_follow(struct context *context, uint64_t target, uint64_t return_address);
/* Pending calls with the same answer to this share one chain. */
uint64_t platform_chain_number(struct context *context);

/* For generated code. At an exit of a function that tail calls lead to, this comes first. */
void tail_calls_pass(struct context *context);
/* The number plus one of the handler that must run next at this site, or 0. */
uint64_t tail_calls_next(struct context *context);
