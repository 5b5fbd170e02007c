/* The handlers of a function's entry and exits start here, where a site may be no true entry or exit.
 *
 * A tail call is no return. Its handler files the call as *pending*, with the values of @entry, and stops.
 * Say that main() calls f(), which jumps to g(), which jumps to h(). The pending calls of f() and g() have
 * one stack pointer, return address and kept registers, and form a *chain*. Each runtime sees that end in its
 * own way:
 *
 * - In a process, the exits of g() and h() get sites too. Those pass the chain on, and at h()'s `ret` run the
 *   handlers of its calls, the latest first. A site costs little there, but one function can seldom be
 * patched twice.
 * - In the kernel, the call instruction in main() gets a uprobe before it and another after it, for each
 *   handler. Uprobes on h() would slow down all its other callers.
 *
 * A handler then runs as it would have at its own function's jump, but with the result in the registers. */
#include "runtime/core/context/tail_calls.h"

#include "runtime/core/context/calls.h"
#include "runtime/core/context/loops.h"

/* The latest call of a chain has the chain's tag, and knows what concerns them all. */
struct pending_call {
    struct call call;
    uint64_t site, pc, bias;
    uint64_t first_entry; /* of the function that began the chain */
    uint64_t next;        /* where its last jump went, or 0 if that is unknown */
    uint32_t handler, first_handler;
    uint32_t has_values;
    uint32_t is_doubted; /* it has been counted as skipped */
};

_Static_assert(sizeof(struct pending_call) == PENDING_CALL_HEAD_BYTES, "the compiler sizes the slots");

static inline struct pending_call *pending_at(uint64_t slot)
{
    return (struct pending_call *)call_at(slot);
}

static inline void release(uint64_t slot, bool keeps)
{
    builtin_call_release(NULL, (int64_t)slot, keeps);
}

static inline void count_skipped(uint64_t calls)
{
    FETCH_AND_ADD(region_header()->losses[LOSS_TAIL_CALL], calls);
}

/* ---- The site ---- */

static inline uint64_t kind_of(const struct context *context)
{
    return context->operands[USER_EXIT_OPERAND] & EXIT_KIND_MASK;
}

static inline void set_kind(struct context *context, enum exit_kind kind)
{
    context->operands[USER_EXIT_OPERAND] = kind;
}

static inline uint64_t convention_of(const struct context *context)
{
    return context->operands[USER_BOUNDS_OPERAND] & CONVENTION_MASK;
}

static inline uint64_t part_start(struct context *context, uint64_t operand)
{
    return context_registers(context)[SAVED_PC] +
           (uint64_t)((int64_t)context->operands[operand] >> PART_DISTANCE_SHIFT);
}

static inline bool part_has(struct context *context, uint64_t operand, uint64_t address)
{
    return address - part_start(context, operand) <
           (context->operands[operand] >> PART_SIZE_SHIFT & PART_SIZE_MASK);
}

static inline uint64_t entry_of_function(struct context *context)
{
    return part_start(context, USER_BOUNDS_OPERAND);
}

static inline bool is_taken(struct context *context)
{
    return branch_is_taken(context_registers(context),
                           context->operands[USER_EXIT_OPERAND] >> EXIT_CONDITION_SHIFT);
}

static bool jumps_away(struct context *context)
{
    uint64_t target = context->operands[USER_TARGET_OPERAND];
    if (context->bad_operands >> USER_TARGET_OPERAND & 1)
        return false;
    if (kind_of(context) != EXIT_INDIRECT)
        return is_taken(context);
    return target == entry_of_function(context) ||
           !(part_has(context, USER_BOUNDS_OPERAND, target) || part_has(context, USER_EXIT_OPERAND, target));
}

/* 0 if it cannot be read. */
static uint64_t word_at(struct context *context, uint64_t address)
{
    uint64_t *word = &hit_of(context)->fetched;
    return platform_read(context, SPACE_USER, word, address, sizeof *word) ? *word : 0;
}

/* A goroutine starts with the bounds of its stack. 0 unless the frame is within them. */
static COLD uint64_t place_in_goroutine(struct context *context, uint64_t goroutine, uint64_t frame)
{
    uint64_t top = word_at(context, goroutine + sizeof top);
    return frame <= top && frame > word_at(context, goroutine) ? goroutine << 20 ^ (top - frame) : 0;
}

/* Go moves whole stacks, so a place counts from the top. Assembly need not have the goroutine in its
 * register, but it is also a variable of the thread. */
int64_t builtin_go_frame(struct context *context, int64_t goroutine, int64_t frame)
{
    uint64_t place = place_in_goroutine(context, (uint64_t)goroutine, (uint64_t)frame);
    if (!place)
        place = place_in_goroutine(
            context, word_at(context, platform_thread_pointer(context) + (uint64_t)GOROUTINE_FROM_THREAD),
            (uint64_t)frame);
    return place ? (int64_t)place : frame;
}

/* As probes/user/code.c names a call for @entry. */
static int64_t place_of(struct context *context)
{
    const uint64_t *registers = context_registers(context);
    int64_t frame = (int64_t)(registers[SAVED_SP] + CALL_PUSHED_BYTES);
    return convention_of(context) == CONVENTION_C
               ? frame
               : builtin_go_frame(context, (int64_t)registers[SAVED_GOROUTINE], frame);
}

static inline uint64_t entry_identity(struct context *context)
{
    return (uint64_t)builtin_call_identity(context, (int64_t)convention_of(context));
}

/* ---- Chains ---- */

static COLD uint64_t chain_tag(struct context *context)
{
    return call_tag(FIRST_GROUP_OF_CHAINS + (int64_t)platform_chain_number(context), builtin_pid(context),
                    place_of(context));
}

/* From EXIT_BEFORE_CALL on, the return address is in the place of a jump's target. */
static COLD uint64_t chain_identity(struct context *context)
{
    return call_identity(context, convention_of(context),
                         kind_of(context) >= EXIT_BEFORE_CALL ? context->operands[USER_TARGET_OPERAND]
                                                              : call_return_address(context));
}

/* Of the call with so many before it. */
static inline uint64_t earlier_tag(uint64_t tag, uint64_t identity, uint64_t depth)
{
    return call_tag_with(tag ^ identity, depth);
}

static COLD void drop_chain(uint64_t slot, uint64_t tag)
{
    const struct call *latest = call_at(slot);
    for (uint64_t i = 0; i < smaller(latest->depth, core_settings.calls.most_buckets * CALL_WAYS); i++)
        release(calls_take(earlier_tag(tag, latest->identity, i)), false);
    release(slot, false);
}

static void give_up_chain(uint64_t slot, uint64_t tag)
{
    count_skipped(pending_at(slot)->is_doubted ? 0 : 1 + call_at(slot)->depth);
    drop_chain(slot, tag);
}

/* An exception has left the chain behind if its first function runs again, and no jump has led there. */
static bool has_begun_afresh(struct context *context, const struct pending_call *chain)
{
    uint64_t entry = entry_of_function(context);
    return chain->first_entry == entry && chain->next && chain->next != entry;
}

static inline uint64_t next_after(uint64_t followed, uint64_t target)
{
    return followed == FOLLOWED_CLOSELY ? target : 0;
}

static COLD void add_to_chain(struct context *context, uint64_t values, uint64_t followed)
{
    uint64_t tag = chain_tag(context);
    uint64_t identity = chain_identity(context);
    uint64_t slot = calls_find(tag, identity);
    uint32_t handler = (uint32_t)hit_of(context)->handler;
    if (slot && pending_at(slot)->first_handler == handler && has_begun_afresh(context, pending_at(slot))) {
        drop_chain(slot, tag);
        slot = 0;
    }
    if (followed < FOLLOWED_BLINDLY) {
        count_skipped(1);
        if (slot)
            give_up_chain(slot, tag);
        return;
    }
    uint64_t depth = slot ? call_at(slot)->depth + 1 : 0;
    uint64_t first_entry = slot ? pending_at(slot)->first_entry : entry_of_function(context);
    uint32_t first_handler = slot ? pending_at(slot)->first_handler : handler;
    if (slot) {
        count_skipped(pending_at(slot)->is_doubted ? -depth : 0);
        call_at(slot)->depth = 0;
        release(calls_move(slot, earlier_tag(tag, identity, depth - 1)), true);
    }
    slot = calls_open(tag, identity);
    struct pending_call *pending = pending_at(slot);
    pending->call.depth = depth;
    pending->site = (uint64_t)context->site;
    pending->pc = context_registers(context)[SAVED_PC];
    pending->bias = context->operands[USER_BIAS_OPERAND];
    pending->first_entry = first_entry;
    pending->next = next_after(followed, context->operands[USER_TARGET_OPERAND]);
    pending->handler = handler;
    pending->first_handler = first_handler;
    pending->has_values = values != 0;
    pending->is_doubted = false;
    if (values)
        calls_copy_values(slot, values);
    release(slot, true);
}

static void defer(struct context *context, int64_t group)
{
    enum followed followed =
        platform_follow(context, context->operands[USER_TARGET_OPERAND], call_return_address(context));
    int64_t values = builtin_call_find(context, group, builtin_pid(context), place_of(context),
                                       (int64_t)entry_identity(context), false);
    add_to_chain(context, (uint64_t)values, followed);
    release((uint64_t)values, false);
}

/* A chain for the same return address may be another coroutine's, or a callee has not kept the registers. It
 * counts as skipped, unless it ends after all. */
static COLD void doubt_chain(struct context *context, uint64_t tag, uint64_t identity)
{
    uint64_t slot = calls_take(tag);
    struct pending_call *chain = pending_at(slot);
    if (slot && !chain->is_doubted && !((chain->call.identity ^ identity) & RETURN_ADDRESS_BITS) &&
        (!chain->next || part_has(context, USER_BOUNDS_OPERAND, chain->next))) {
        chain->is_doubted = true;
        count_skipped(1 + chain->call.depth);
    }
    release(slot, true);
}

/* Makes the latest call that is left the head of the chain. */
static void shorten_chain(uint64_t depth, uint64_t tag, uint64_t identity)
{
    uint64_t slot = 0;
    for (depth = smaller(depth, core_settings.calls.most_buckets * CALL_WAYS); depth && !slot;)
        slot = calls_take(earlier_tag(tag, identity, --depth));
    if (!slot)
        return;
    release(calls_open(tag, identity), false);
    slot = calls_move(slot, tag);
    call_at(slot)->depth = depth;
    pending_at(slot)->is_doubted = false;
    release(slot, true);
}

/* Takes the latest call off the chain, and makes the hit look like one at its exit. */
static COLD bool resume(struct context *context, int64_t group)
{
    uint64_t tag = chain_tag(context);
    uint64_t identity = chain_identity(context);
    uint64_t slot = calls_find(tag, identity);
    if (!slot) {
        doubt_chain(context, tag, identity);
        set_kind(context, EXIT_RETURN);
        return false;
    }
    const struct pending_call *pending = pending_at(slot);
    uint64_t depth = pending->call.depth;
    context->site = (const struct string *)pending->site;
    context->operands[USER_BIAS_OPERAND] = pending->bias;
    context_registers(context)[SAVED_PC] = pending->pc;
    if (pending->is_doubted)
        count_skipped(-(1 + depth));
    if (pending->has_values) {
        uint64_t values =
            calls_open(call_tag(group, builtin_pid(context), place_of(context)), entry_identity(context));
        calls_copy_values(values, slot);
        release(values, true);
    }
    release(slot, false);
    shorten_chain(depth, tag, identity);
    set_kind(context, depth ? EXIT_RESUMED : EXIT_RETURN);
    return true;
}

/* A call is about to be made, so no chain that is at its place belongs to it. */
static void clear_place(struct context *context)
{
    uint64_t tag = chain_tag(context);
    uint64_t slot = calls_take(tag);
    if (slot && call_at(slot)->identity != chain_identity(context))
        calls_set_aside(slot, tag);
    else if (slot)
        drop_chain(slot, tag);
}

/* ---- What handlers call ---- */

static COLD bool pass_exit(struct context *context, int64_t group)
{
    uint64_t kind = kind_of(context);
    if (kind == EXIT_BEFORE_CALL || kind == EXIT_AFTER_CALL)
        context_registers(context)[SAVED_SP] -= CALL_PUSHED_BYTES;
    if (kind >= EXIT_AFTER_CALL)
        return resume(context, group);
    if (kind == EXIT_BEFORE_CALL)
        clear_place(context);
    else if (jumps_away(context))
        defer(context, group);
    return false;
}

HOT int64_t builtin_call_ends(struct context *context, int64_t group)
{
    return LIKELY(kind_of(context) == EXIT_RETURN) || pass_exit(context, group);
}

int64_t builtin_call_starts(struct context *context, int64_t group)
{
    uint64_t kind = kind_of(context);
    if (kind != EXIT_LOOP && kind != EXIT_LOOP_HEAD)
        return true;
    uint64_t mark = call_tag(group, builtin_pid(context), (int64_t)context_registers(context)[SAVED_SP]);
    if (kind == EXIT_LOOP_HEAD)
        return !loop_take_mark(mark);
    if (is_taken(context))
        loop_put_mark(mark);
    return false;
}

static void pass_jump(struct context *context, uint64_t tag, uint64_t identity)
{
    uint64_t target = context->operands[USER_TARGET_OPERAND];
    enum followed followed = platform_follow(context, target, 0);
    uint64_t slot = calls_find(tag, identity);
    if (slot && followed < FOLLOWED_BLINDLY) {
        give_up_chain(slot, tag);
    } else if (slot) {
        pending_at(slot)->next = next_after(followed, target);
        release(slot, true);
    }
}

COLD void tail_calls_pass(struct context *context)
{
    bool returns = kind_of(context) == EXIT_RETURN;
    if (!returns && !jumps_away(context))
        return;
    uint64_t tag = chain_tag(context);
    uint64_t identity = chain_identity(context);
    uint64_t slot = calls_find(tag, identity);
    if (!slot) {
        if (returns)
            doubt_chain(context, tag, identity);
    } else if (returns && has_begun_afresh(context, pending_at(slot))) {
        drop_chain(slot, tag);
    } else if (returns) {
        release(slot, true);
        context->operands[USER_TARGET_OPERAND] = call_return_address(context);
        set_kind(context, EXIT_RESUMED);
    } else {
        release(slot, true);
        pass_jump(context, tag, identity);
    }
}

/* Taking the slot also does for the next run of the handler what kernel_claim() did for the first: it keeps
 * the load of the epoch behind the end of the last run. */
static COLD uint64_t find_next(struct context *context)
{
    uint64_t slot = calls_find(chain_tag(context), chain_identity(context));
    uint64_t number = slot ? pending_at(slot)->handler + UINT64_C(1) : 0;
    release(slot, true);
    set_kind(context, EXIT_RESUMING);
    return number;
}

HOT uint64_t tail_calls_next(struct context *context)
{
    return UNLIKELY(kind_of(context) == EXIT_RESUMED) ? find_next(context) : 0;
}
