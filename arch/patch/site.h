/* What a site must give its handlers. */
#pragma once

#include "abi/kernel.h"
#include "arch/patch/trampoline.h"
#include "debuginfo/operand.h"
#include "support/map.h"

struct site_operands {
    struct operand items[MAX_OPERANDS]; /* those that are not to be stored are OPERAND_UNREADABLE */
    uint64_t bad;                       /* for the context's `bad_operands` */
    bool can_be_bad;                    /* or some may fault */
};

struct site_operands site_operands(const struct patch_plan *plan, const struct placement *placement,
                                   const struct planned_site *site);

/* The agent's symbols, by name */
struct map site_handlers(struct arena *arena, const struct placement *placement);

/* `number` is that of a saved register. */
static inline bool site_wants_register(const struct planned_site *site, size_t number)
{
    return site->operands >> (FIRST_REGISTER_BIT + number) & 1;
}
