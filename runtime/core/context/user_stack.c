/* Unwinding the current thread's stack in user space, by the rules that tscript has drawn from
 * .eh_frame, and weaving an interpreter's frames into it. */
#include "runtime/core/context/script_frames.h"

enum {
    WORD = 8,
    MOST_STEPS = 1 << 13,
    LONGEST_ADDRESS = 19, /* as text, with a space */
};

/* Eight digits, without a loop, which on BPF would cost a step for each. */
static inline uint64_t hex_digits(uint32_t value)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t spread = ((uint64_t)value << 16 | value) & 0x0000ffff0000ffff;
    spread = (spread << 8 | spread) & 0x00ff00ff00ff00ff;
    spread = (spread << 4 | spread) & 0x0f * ones;
    return __builtin_bswap64(spread + '0' * ones + ((spread + 6 * ones) >> 4 & ones) * ('a' - '0' - 10));
}

static inline void add_address(struct string *result, uint64_t address)
{
    uint64_t digits = 16;
#pragma clang loop unroll(full)
    for (uint64_t half = 8; half; half /= 2) {
        uint64_t zeros = address >> (64 - 4 * half) ? 0 : half;
        address <<= 4 * zeros;
        digits -= zeros;
    }
    char *next = result->bytes + result->length;
    *(word_t *)next = result->length ? ' ' | '0' << 8 | 'x' << 16 : '0' | 'x' << 8;
    next += result->length ? 3 : 2;
    *(word_t *)next = hex_digits((uint32_t)(address >> 32));
    *(word_t *)(next + WORD) = hex_digits((uint32_t)address);
    result->length = (uint64_t)(next - result->bytes) + digits;
}

struct walk_of_stack {
    struct unwind_frame frame;
    const struct user_mapping *mapping; /* of the last frame, or NULL */
    uint64_t pid;
    uint64_t left; /* of frames */
    bool may_wait;
};

static inline HOT struct walk_of_stack start_walk(struct context *context, int64_t depth)
{
    const uint64_t *registers = user_registers(context);
    struct walk_of_stack walk = {.pid = (uint64_t)builtin_pid(context),
                                 .left = depth > 0 ? (uint64_t)depth : core_settings.backtrace_limit};
    if (registers)
        walk.frame = (struct unwind_frame){registers[SAVED_PC],
                                           registers[SAVED_SP],
                                           registers[SAVED_FRAME_POINTER],
                                           registers[SAVED_LINK],
                                           false,
                                           true};
    walk.may_wait = walk.pid && user_maps()->patience;
    return walk;
}

static inline HOT bool has_room(const struct walk_of_stack *walk, const struct string *result)
{
    return walk->left && result->length + LONGEST_ADDRESS <= core_settings.string_limit;
}

static inline HOT bool has_native_frame(const struct walk_of_stack *walk)
{
    return walk->frame.pc && !walk->frame.has_failed;
}

/* Moves on to the caller, and returns the word for the frame that it has left. */
static inline HOT uint64_t leave_native_frame(struct context *context, struct walk_of_stack *walk)
{
    uint64_t inside = walk->frame.pc - !walk->frame.is_interrupted;
    if (!walk->mapping || inside < walk->mapping->low || inside >= walk->mapping->high) {
        if (walk->may_wait)
            maps_await(context, walk->pid, inside);
        walk->mapping =
            walk->pid && !(inside >> MAPS_TAG_SHIFT) ? maps_find(context, walk->pid, inside) : NULL;
    }
    const struct user_mapping *mapping = walk->mapping;
    uint64_t word = walk->frame.pc | (mapping ? (uint64_t)mapping->tag << MAPS_TAG_SHIFT : 0);
    const struct unwind_row *row =
        mapping ? maps_find_row(&image_of(mapping)->rules, sizeof *row, inside - mapping->low) : NULL;
    /* What a frame pointer leads to may be no address at all. */
    walk->may_wait &= row && row->rule != RULE_NONE;
    unwind_step(context, &walk->frame, row ? row->rule : RULE_NONE);
    /* A frame pointer of 0 ends the chain only in a file that is known to go without rules. */
    walk->frame.has_failed |= !mapping && !walk->frame.pc;
    return word;
}

static inline HOT void finish_walk(struct string *result, int64_t depth, bool is_cut, enum stack_cut cut)
{
    if (is_cut && depth == STACK_WHOLE)
        FETCH_AND_ADD(user_maps()->cuts[cut], 1);
    if (is_cut && depth == STACK_WHOLE_WITH_CUT &&
        result->length + LONGEST_ADDRESS <= core_settings.string_limit)
        add_address(result, cut);
    string_finish(result);
}

/* A positive `depth` asks for only so many frames, which is then no truncation. With STACK_WHOLE_WITH_CUT,
 * the caller counts the truncations. */
COLD void builtin_user_stack(struct context *context, struct string *result, int64_t depth)
{
    struct walk_of_stack walk = start_walk(context, depth);
    for (result->length = 0; has_native_frame(&walk) && has_room(&walk, result); walk.left--)
        add_address(result, leave_native_frame(context, &walk));
    finish_walk(result, depth, walk.frame.pc || walk.frame.has_failed,
                walk.frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT);
}

/* ---- With an interpreter's frames ---- */

/* The frames that are yet to come. The first few make up a *run*, which one native call of the evaluator has.
 */
struct script_walk {
    offset_t layout;
    uint64_t start; /* of the interpreter's mapping */
    uint64_t frame, last_of_run;
    uint64_t link;
};

static inline HOT struct script_walk start_script(struct context *context, const struct walk_of_stack *walk)
{
    if (walk->may_wait && walk->frame.pc)
        maps_await(context, walk->pid, walk->frame.pc);
    const struct user_mapping *mapping = walk->frame.pc ? maps_find_interpreter(walk->pid) : NULL;
    struct script_walk script = {mapping ? image_of(mapping)->python : 0, mapping ? mapping->low : 0, 0, 0,
                                 0};
    uint64_t thread = mapping ? python_find_thread(context, script.layout, script.start) : 0;
    uint64_t link = ((const struct python_layout *)region_at(script.layout))->thread_link;
    if (thread) {
        script.frame = python_first_frame(context, script.layout, thread);
        script.link = link ? target_number(context, thread + link, WORD) : 0;
    }
    return script;
}

/* The evaluator keeps its link, or else its entry frame, on the native stack. Before 3.10 it has neither, but
 * only one frame. `word` is the native frame that has just been left. */
static inline HOT bool run_is_due(const struct script_walk *script, const struct walk_of_stack *walk,
                                  uint64_t word)
{
    const struct python_layout *layout = region_at(script->layout);
    if (layout->thread_link || layout->frame_owner)
        return (layout->thread_link ? script->link : script->last_of_run) < walk->frame.sp;
    return maps_untagged(word) - script->start - layout->evaluator < layout->evaluator_size;
}

/* Returns whether the run goes on. */
static inline HOT bool add_script_frame(struct context *context, struct string *result,
                                        struct script_walk *script, struct walk_of_stack *walk)
{
    const struct python_layout *layout = region_at(script->layout);
    offset_t record = python_keep_frame(context, script->layout, script->frame);
    bool is_last = script->frame == script->last_of_run;
    if (record != FRAME_UNSEEN)
        add_address(result, (uint64_t)MAPS_SCRIPT_TAG << MAPS_TAG_SHIFT | record);
    walk->left -= record != FRAME_UNSEEN;
    script->frame = target_number(context, script->frame + layout->frame_previous, WORD);
    if (is_last && script->link)
        script->link = target_number(context, script->link + layout->link_previous, WORD);
    if (is_last)
        script->last_of_run = 0;
    return !is_last;
}

/* `native` is an enum native_frames. A run comes before the native frame that has it. Where the native stack
 * ends early, the script's other frames follow. */
COLD void builtin_mixed_stack(struct context *context, struct string *result, int64_t depth, int64_t native)
{
    struct walk_of_stack walk = start_walk(context, depth);
    struct script_walk script = start_script(context, &walk);
    bool folds = native == NATIVE_NONE || (native == NATIVE_FOLDED && script.frame);
    bool is_in_run = false;
    uint64_t word = 0; /* a native frame that is yet to be added */
    uint64_t steps = 0;
    if (native == NATIVE_NONE)
        walk.frame.pc = 0;
    for (result->length = 0; has_room(&walk, result) && steps < MOST_STEPS && (script.frame || !folds);
         steps++) {
        if (script.frame && !script.last_of_run && (word || !has_native_frame(&walk)) &&
            native != NATIVE_NONE)
            script.last_of_run = python_entry_frame(context, script.layout, script.frame);
        if (script.frame &&
            (is_in_run || (word ? run_is_due(&script, &walk, word) : !has_native_frame(&walk)))) {
            is_in_run = add_script_frame(context, result, &script, &walk);
            if (!is_in_run && word && !folds && has_room(&walk, result)) {
                add_address(result, word);
                walk.left--;
            }
            word = is_in_run ? word : 0;
        } else if (word) {
            bool is_shown = !folds || !walk.mapping || !image_of(walk.mapping)->python;
            if (is_shown)
                add_address(result, word);
            walk.left -= is_shown;
            word = 0;
        } else if (has_native_frame(&walk)) {
            word = leave_native_frame(context, &walk);
        } else {
            break;
        }
    }
    bool lacks_native = !folds && (word || walk.frame.pc || walk.frame.has_failed);
    finish_walk(result, depth, script.frame || lacks_native,
                !script.frame && walk.frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT);
}

/* Where the word at `position` ends, with the spaces after it. */
int64_t builtin_stack_skip(struct context *context, const struct string *stack, int64_t position)
{
    (void)context;
    uint64_t next = (uint64_t)position;
    while (next < stack->length && stack->bytes[next] != ' ')
        next++;
    while (next < stack->length && stack->bytes[next] == ' ')
        next++;
    return (int64_t)next;
}
