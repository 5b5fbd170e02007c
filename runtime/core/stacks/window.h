/* Reading the words of a stack. On BPF a read costs about the same whatever its size, and more than all else
 * that a frame needs. So one read there fills a *window*, which serves the next few frames. */
#pragma once

#include "runtime/core/core.h"

enum {
#ifdef __bpf__
    WINDOW_BYTES = 1024,
#else
    WINDOW_BYTES = 0,
#endif
    WINDOW_LEAD = 64, /* before the word that is wanted, since saved registers lie below a return address */
};

struct stack_window {
    uint64_t start, size;
    char bytes[WINDOW_BYTES + sizeof(word_t)];
};

static inline HOT bool window_has(const struct stack_window *window, uint64_t address)
{
    uint64_t distance = address - window->start;
    return distance < window->size && distance + sizeof(word_t) <= window->size;
}

/* It takes no page but those of the word itself, so it fails only where a read of that would. */
static inline HOT bool window_move(struct context *context, struct stack_window *window, uint64_t address)
{
    uint64_t place = address % SMALLEST_PAGE_BYTES;
    uint64_t lead = smaller(place, WINDOW_LEAD);
    uint64_t rest =
        place + sizeof(word_t) > SMALLEST_PAGE_BYTES ? sizeof(word_t) : SMALLEST_PAGE_BYTES - place;
    window->start = address - lead;
    window->size = smaller(lead + rest, WINDOW_BYTES);
    if (!platform_read(context, SPACE_USER, window->bytes, window->start, window->size))
        window->size = 0;
    return window->size;
}

/* If it cannot be read, the frame has failed. */
static inline HOT uint64_t stack_word(struct context *context, struct unwind_frame *frame, uint64_t address)
{
    if (!WINDOW_BYTES) {
        uint64_t *word = &hit_of(context)->fetched;
        frame->has_failed |= !platform_read(context, SPACE_USER, word, address, sizeof *word);
        return *word;
    }
    struct stack_window *window = frame->window;
    if (window_has(window, address) || window_move(context, window, address))
        return *(const word_t *)(window->bytes + (address - window->start));
    frame->has_failed = true;
    return 0;
}
