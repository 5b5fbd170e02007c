/* What every adapter is built on. An adapter is freestanding: it calls only what it imports from the
 * interpreter, and has no pointers in its static data, since nothing relocates it. */
#pragma once

/* Markers have their arguments in registers, and symbols are reached by their distance. */
#define STAP_SDT_ARG_CONSTRAINT r
#pragma GCC visibility push(hidden)

#include <stdbool.h>
#include <stddef.h>
#include <sys/sdt.h>

#include "abi/inprocess/agent.h"
#include "arch/order.h"
#include "runtime/programs/adapter_abi.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* For a program's list of imports. Each adapter has a struct of them, named `adapter_imports`. */
#define IMPORT_FIELD(kind, type, name, parameters) type(*name) parameters;

extern struct adapter_request adapter;
extern bool adapter_is_resident;
/* The supervisor maps the run's liveness word over this. */
extern uint32_t adapter_liveness[ADAPTER_LIVENESS_BYTES / sizeof(uint32_t)];

/* What the run wants now. That is nothing once it has ended, however it did. */
static inline uint32_t adapter_services(void)
{
    return LOAD_ACQUIRE(*adapter_liveness) & AGENT_ALIVE_MASK ? adapter.services : 0;
}

/* Whether an argument of a marker is worth computing. `number` counts from 0. */
static inline bool adapter_wants_operand(unsigned marker, unsigned number)
{
    return adapter.operands[marker] >> number & 1;
}

bool texts_equal(const char *first, const char *second);

/* These tell the user, and wait until the supervisor has heard. A failure ends the run. */
void adapter_warn(const char *text);
void adapter_fail(const char *text);

/* The supervisor has each thread of a running process call this, wherever it was stopped. So it can do only
 * what a signal handler could, which is to arrange for a call at a safe place. */
void adapter_wake(void);
