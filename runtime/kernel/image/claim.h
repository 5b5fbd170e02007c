/* The part of the core's platform that BPF and the module share. */
#pragma once

#include "abi/kernel.h"
#include "abi/user_maps.h"
#include "runtime/core/builtins.h"

/* Takes one of the CPU's workers, stores its offset, and returns its number plus one. With none free, counts
 * the hit and returns 0. */
uint64_t kernel_claim(uint64_t cpu, offset_t *worker);
/* For generated code, at a system call. */
uint64_t hit_is_seen(struct context *context);
void kernel_release(const struct context *context);
/* The struct uprobe_site of a hit at this address. abi/kernel.h describes the cookie. */
offset_t kernel_find_site(uint64_t cookie, uint64_t address);
/* `registers` is a struct pt_regs. */
void kernel_fetch_operands(struct context *context, offset_t site, const uint64_t *registers);

/* Where a hit came from. It lies in the room between a context and its scratch memory. */
struct origin {
    uint64_t address; /* of the probed instruction or function, or 0 */
    uint64_t is_user;
    uint64_t own_frames;         /* on the stack, that a return probe has to skip */
    uint64_t link;               /* the function's return address, where that is only in a register; or 0 */
    struct user_mapping mapping; /* the last that platform_find_mapping() has made */
    const void *registers;       /* in a module: the kernel's struct pt_regs, or NULL */
};

_Static_assert(sizeof(struct context) + sizeof(struct origin) <= CONTEXT_BYTES, "the context has no room");

static inline struct origin *origin_of(struct context *context)
{
    return (struct origin *)(context + 1);
}

/* Stores the addresses on the kernel's stack, innermost first, and returns their number. Those of the tracing
 * machinery may come first. */
uint64_t platform_kernel_stack(struct context *context, uint64_t *into, uint64_t most);
/* Lets the other tasks of this CPU run. Only for a uprobe's handler. */
void platform_give_way(struct context *context);
/* False if the counter cannot be read. */
bool platform_read_counter(struct context *context, uint64_t counter, uint64_t *into);

/* hit_state.c */
int64_t builtin_probe_address(struct context *context);
int64_t builtin_user_mode(struct context *context);
int64_t builtin_kernel_frame(struct context *context, int64_t depth);
void builtin_backtrace(struct context *context, struct string *result);
int64_t builtin_read_counter(struct context *context, int64_t counter);

/* points.c. Both need the probe's number in the hit. The first is for generated code. */
void hit_name_point(struct context *context);
void builtin_labelled(struct context *context, struct string *result, int64_t number, int64_t value);
