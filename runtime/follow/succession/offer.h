/* What a successor's controller sends to the supervisor that it wants to take over: see succession.c. */
#pragma once

#include "abi/bundle.h"
#include "runtime/shared_memory.h"

struct offer {
    struct arena arena;
    struct bundle bundle;
    struct shared_memory memory;
    int channel; /* the supervisor's end */
};

bool offer_send(int socket, const struct bundle *bundle, const struct shared_memory *memory, int channel);
/* NULL on failure, which the controller is then told of. */
struct offer *offer_receive(int socket);
/* Tells the controller why, and frees the offer. */
void offer_refuse(struct offer *offer, const char *reason);
