/* Unwinding the current thread's stack in user space, by the rules that tscript has drawn from
 * .eh_frame, and weaving an interpreter's frames into it. */
#include "runtime/core/stacks/script_frames.h"
#include "runtime/core/stacks/window.h"

enum {
    WORD = 8,
    MOST_STEPS = 1 << 13,
    MOST_FOREIGN_FRAMES = 64,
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

static inline HOT struct walk_of_stack start_walk(struct context *context, int64_t depth,
                                                  struct stack_window *window)
{
    window->start = window->size = 0;
    const uint64_t *registers = user_registers(context);
    struct walk_of_stack walk = {.pid = (uint64_t)builtin_pid(context),
                                 .left = depth > 0 ? (uint64_t)depth : core_settings.backtrace_limit};
    if (registers)
        walk.frame = (struct unwind_frame){.window = window,
                                           .pc = registers[SAVED_PC],
                                           .sp = registers[SAVED_SP],
                                           .frame_pointer = registers[SAVED_FRAME_POINTER],
                                           .link = registers[SAVED_LINK],
                                           .is_interrupted = true};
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

static inline HOT uint64_t rule_at(const struct user_mapping *mapping, uint64_t distance)
{
    uint64_t hash = hash_mix(hash_mix((uint64_t)mapping->image << 32 | (uint32_t)distance));
    uint64_t *recent = &user_maps()->recent_rules[hash % MAPS_RECENT_RULES];
    uint64_t entry = LOAD_UNORDERED(*recent);
    if (entry >> 32 == hash >> 32)
        return (uint32_t)entry;
    const struct unwind_row *row = maps_find_row(&image_of(mapping)->rules, sizeof *row, distance);
    if (row)
        STORE_UNORDERED(*recent, hash >> 32 << 32 | row->rule);
    return row ? row->rule : RULE_NONE;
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
    uint64_t rule = mapping ? rule_at(mapping, inside - mapping->low) : RULE_NONE;
    /* What a frame pointer leads to may be no address at all. */
    walk->may_wait &= rule != RULE_NONE;
    unwind_step(context, &walk->frame, rule);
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
    struct stack_window window;
    struct walk_of_stack walk = start_walk(context, depth, &window);
    for (result->length = 0; has_native_frame(&walk) && has_room(&walk, result); walk.left--)
        add_address(result, leave_native_frame(context, &walk));
    finish_walk(result, depth, walk.frame.pc || walk.frame.has_failed,
                walk.frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT);
}

/* ---- With an interpreter's frames ---- */

static inline HOT bool is_ruby(const struct script_walk *script)
{
    return interpreter_of(script)->kind == FRAME_RUBY;
}

/* A process that has only just been forked may have no layout yet. Its native frames then lead to the
 * interpreter. */
static COLD const struct user_mapping *find_interpreter_on_stack(struct context *context,
                                                                 const struct walk_of_stack *start)
{
    struct walk_of_stack walk = *start;
    for (uint64_t i = 0; i < MOST_FOREIGN_FRAMES && has_native_frame(&walk); i++) {
        leave_native_frame(context, &walk);
        if (walk.mapping && LOAD_ACQUIRE(image_of(walk.mapping)->interpreter))
            return walk.mapping;
    }
    return NULL;
}

static inline HOT void start_script(struct context *context, const struct walk_of_stack *walk,
                                    struct script_walk *script)
{
    if (walk->may_wait && walk->frame.pc)
        maps_await(context, walk->pid, walk->frame.pc);
    script->frame = 0;
    if (!LOAD_UNORDERED(user_maps()->script_frames))
        return;
    const struct user_mapping *mapping = walk->frame.is_interrupted ? maps_find_interpreter(walk->pid) : NULL;
    if (!mapping && walk->pid && !maps_has_process(walk->pid))
        mapping = find_interpreter_on_stack(context, walk);
    if (!mapping)
        return;
    script->layout = image_of(mapping)->interpreter;
    script->start = mapping->low;
    if (is_ruby(script))
        ruby_start(context, script);
    else
        python_start(context, script);
}

/* How far the two stacks have been woven. */
struct weave {
    struct walk_of_stack walk;
    uint64_t word;   /* a native frame that has been left, and is yet to be added */
    uint64_t length; /* of the result, in a copy that is kept to go back to */
};

/* Ruby's compiled code takes the place of the evaluator, or is called by that to go on with its run. */
static inline HOT bool run_is_due(const struct script_walk *script, const struct weave *weave,
                                  uint64_t anchor, bool follows_compiled)
{
    const struct interpreter_layout *layout = interpreter_of(script);
    if (anchor)
        return anchor < weave->walk.frame.sp;
    if (!weave->walk.mapping)
        return is_ruby(script);
    return !follows_compiled &&
           maps_untagged(weave->word) - script->start - layout->evaluator < layout->evaluator_size;
}

static inline HOT void add_frame(struct string *result, struct walk_of_stack *walk, uint64_t word)
{
    add_address(result, word);
    walk->left--;
}

/* As leave_native_frame(), but gives 0 for a frame of an adapter, or of the trampoline that calls its hook
 * and is in no file. */
static inline HOT uint64_t leave_own_frame(struct context *context, struct walk_of_stack *walk)
{
    bool was_in_adapter = walk->mapping && image_of(walk->mapping)->is_adapter;
    uint64_t word = leave_native_frame(context, walk);
    return (walk->mapping ? image_of(walk->mapping)->is_adapter : was_in_adapter) ? 0 : word;
}

/* Most stacks have nothing to weave in. A sample finds little in the caches, so its time follows the length
 * of the code that it runs. */
static COLD void take_native_stack(struct context *context, struct string *result, int64_t depth,
                                   struct walk_of_stack *walk)
{
    for (uint64_t i = 0; has_native_frame(walk) && has_room(walk, result) && i < MOST_STEPS; i++) {
        uint64_t word = leave_own_frame(context, walk);
        if (word)
            add_frame(result, walk, word);
    }
    finish_walk(result, depth, walk->frame.pc || walk->frame.has_failed,
                walk->frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT);
}

/* `native` is an enum native_frames. A run comes before the native frame that has it.
 *
 * Where the native stack ends early, the script's other frames follow. Where it is whole and some are left
 * over, a run had been pushed whose evaluator was not yet running. The rest then go where the last run is. */
COLD void builtin_mixed_stack(struct context *context, struct string *result, int64_t depth, int64_t native)
{
    struct stack_window window;
    struct weave now = {.walk = start_walk(context, depth, &window)};
    struct weave last_run = {0};
    struct walk_of_stack *walk = &now.walk;
    struct script_walk script;
    start_script(context, walk, &script);
    result->length = 0;
    if (!script.frame && native != NATIVE_NONE) {
        struct walk_of_stack copy = *walk;
        take_native_stack(context, result, depth, &copy);
        return;
    }
    bool folds = native == NATIVE_NONE || (native == NATIVE_FOLDED && script.frame);
    bool takes_rest = native == NATIVE_NONE;
    bool is_in_run = false;
    bool follows_run = false;
    bool follows_compiled = false;
    uint64_t anchor = 0;
    for (uint64_t i = 0; has_room(walk, result) && i < MOST_STEPS && (script.frame || !folds); i++) {
        if (script.frame && !is_in_run && !takes_rest && now.word) {
            anchor = anchor || is_ruby(&script) ? anchor : python_anchor(context, &script);
            is_in_run = run_is_due(&script, &now, anchor, follows_compiled);
            follows_compiled = !walk->mapping && is_ruby(&script);
            if (!last_run.word && walk->mapping && image_of(walk->mapping)->interpreter)
                last_run = (struct weave){now.walk, now.word, result->length};
        }
        if (script.frame && (is_in_run || takes_rest)) {
            offset_t record = is_ruby(&script) ? ruby_take(context, &script) : python_take(context, &script);
            if (record != FRAME_UNSEEN)
                add_frame(result, walk, (uint64_t)MAPS_SCRIPT_TAG << MAPS_TAG_SHIFT | record);
            is_in_run = !script.ends_run;
            if (is_in_run || takes_rest || !has_room(walk, result))
                continue;
            anchor = 0;
            follows_run = true;
            last_run = (struct weave){now.walk, now.word, result->length};
            if (!folds)
                add_frame(result, walk, now.word);
            now.word = 0;
        } else if (now.word) {
            /* With -X perf, Python calls its evaluator through generated code. */
            if (!folds || (walk->mapping ? !image_of(walk->mapping)->interpreter : !follows_run))
                add_frame(result, walk, now.word);
            now.word = 0;
            follows_run = false;
        } else if (has_native_frame(walk)) {
            now.word = leave_own_frame(context, walk);
        } else if (script.frame) {
            takes_rest = true;
            if (last_run.word && !walk->frame.has_failed) {
                now = last_run;
                result->length = last_run.length;
            }
        } else {
            break;
        }
    }
    bool lacks_native = !folds && (now.word || walk->frame.pc || walk->frame.has_failed);
    finish_walk(result, depth, script.frame || lacks_native,
                !script.frame && walk->frame.has_failed ? CUT_BY_FAILURE : CUT_AT_LIMIT);
}

/* Whether the process's Python has begun to take its program apart. */
int64_t builtin_interpreter_is_ending(struct context *context)
{
    const struct user_mapping *mapping = maps_find_interpreter((uint64_t)builtin_pid(context));
    const struct interpreter_layout *layout = mapping ? region_at(image_of(mapping)->interpreter) : NULL;
    return layout && layout->kind == FRAME_PYTHON &&
           target_word(context, mapping->low + layout->python.finalizing);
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
