/* Finding a thread's frames. Each fiber has an *execution context*, with an array of them. */
#include "runtime/core/stacks/ruby_objects.h"

enum {
    MOST_THREADS = 1 << 14,
    MOST_LOCALS = 256,
};

struct execution_context {
    uint64_t stack, words, first_frame;
};

static COLD bool is_in_use(struct context *context, const struct script_walk *script, uint64_t candidate)
{
    const struct ruby_layout *at = layout_of(script);
    struct execution_context head;
    return candidate > WORD && candidate % WORD == 0 &&
           platform_read(context, SPACE_USER, &head, candidate, sizeof head) && head.stack &&
           head.words <= UINT32_MAX && head.first_frame - head.stack < head.words * WORD &&
           target_word(context, target_word(context, candidate + at->context_thread) + at->thread_context) ==
               candidate;
}

static COLD uint64_t find_among_locals(struct context *context, const struct script_walk *script)
{
    struct ruby_layout *at = layout_of(script);
    uint64_t locals = thread_variable_address(context, &at->locals, script->start);
    for (uint64_t i = 0;
         locals && !LOAD_ACQUIRE(at->context_word) && i < smaller(at->local_words, MOST_LOCALS); i++)
        if (is_in_use(context, script, target_word(context, locals + i * WORD)))
            STORE_RELEASE(at->context_word, (uint32_t)i + 1);
    uint64_t word = LOAD_ACQUIRE(at->context_word);
    return locals && word ? target_word(context, locals + (word - 1) * WORD) : 0;
}

/* A thread starts with its link. The ring also has a head, which is no thread. */
static COLD uint64_t find_in_ring(struct context *context, const struct script_walk *script)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t own = platform_thread_pointer(context);
    uint64_t running = own ? target_word(context, script->start + at->running_context) : 0;
    uint64_t first = running ? target_word(context, running + at->context_thread) : 0;
    for (uint64_t i = 0, thread = first; thread && (!i || thread != first) && i < MOST_THREADS; i++) {
        if (is_id_of_thread(target_word(context, thread + at->thread_id), own))
            return target_word(context, thread + at->thread_context);
        thread = target_word(context, thread);
    }
    return 0;
}

/* The outermost frame is there only to hold the others. */
COLD void ruby_start(struct context *context, struct script_walk *script)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t found = at->running_context ? find_in_ring(context, script) : find_among_locals(context, script);
    struct execution_context head;
    if (!found || !platform_read(context, SPACE_USER, &head, found, sizeof head) || !head.stack)
        return;
    script->ruby.end = head.stack + head.words * WORD - at->frame_size;
    script->ruby.source = script->ruby.frames.size = 0;
    script->ruby.skips_method = false;
    script->frame =
        head.first_frame >= head.stack && head.first_frame < script->ruby.end ? head.first_frame : 0;
}
