/* Reading the target's memory.
 *
 * A load from a bad address faults, and the supervisor repairs that. But the fault would kill the target if
 * the supervisor died just then. So from a run's first fault on, no address is trusted: each is first looked
 * up in the list of what is readable, and the supervisor is asked about any that is not there. */
#include "runtime/core/by_words.h"
#include "runtime/inprocess/agent/agent.h"

enum {
    SHORT_STRING_BYTES = 128
};

static inline bool is_trusted(struct context *context, uint64_t space, uint64_t address)
{
    return space == SPACE_USER && address - SMALLEST_PAGE_BYTES < thread_of(context)->trusted_span;
}

/* The list may be changing. A wrong answer costs only a request, or a fault that is repaired. */
static bool is_listed(const struct agent_process *process, uint64_t address)
{
    for (uint64_t low = 0, high = smaller(LOAD_ACQUIRE(process->readable_count), AGENT_RANGES); low < high;) {
        uint64_t middle = (low + high) / 2;
        if (address < process->readable[middle].start)
            high = middle;
        else if (address >= process->readable[middle].end)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

static bool may_load(struct context *context, uint64_t space, uint64_t address)
{
    return is_trusted(context, space, address) ||
           (space == SPACE_USER && address - SMALLEST_PAGE_BYTES < USER_ADDRESS_END - SMALLEST_PAGE_BYTES &&
            (is_listed(process_of(context), address) || AGENT_ASK(context, REQUEST_RANGES, address)));
}

static inline HOT bool load_word(struct context *context, uint64_t space, uint64_t address, uint64_t *value)
{
    return may_load(context, space, address) && guarded_load(address, value);
}

static inline bool is_in_one_page(uint64_t address, uint64_t size)
{
    return address % SMALLEST_PAGE_BYTES <= SMALLEST_PAGE_BYTES - size;
}

COLD bool agent_read_slowly(struct context *context, void *into, uint64_t address, uint64_t size)
{
    return read_by_words(load_word, context, SPACE_USER, into, address, size);
}

HOT bool platform_read(struct context *context, uint64_t space, void *into, uint64_t address, uint64_t size)
{
    uint64_t word;
    if (space != SPACE_USER)
        return false;
    if (UNLIKELY(!is_trusted(context, space, address) || size - 1 >= sizeof word ||
                 !is_in_one_page(address, sizeof word)))
        return agent_read_slowly(context, into, address, size);
    if (UNLIKELY(!guarded_load(address, &word)))
        return false;
    if (size == sizeof word)
        *(word_t *)into = word;
    else
        for (uint64_t i = 0; i < size; i++, word >>= 8)
            ((char *)into)[i] = (char)word;
    return true;
}

COLD int64_t platform_read_text(struct context *context, uint64_t space, char *into, uint64_t address,
                                uint64_t limit)
{
    return space == SPACE_USER ? read_text_by_words(load_word, context, space, into, address, limit) : -1;
}

/* Within one page, words can be loaded from any address. They are then stored whole, and so can be read back
 * at once. */
HOT enum shortcut platform_try_user_string(struct context *context, struct string *into, uint64_t address,
                                           uint64_t limit)
{
    if (UNLIKELY(!is_trusted(context, SPACE_USER, address) || !is_in_one_page(address, SHORT_STRING_BYTES) ||
                 core_settings.string_limit < SHORT_STRING_BYTES))
        return SHORTCUT_NONE;
    for (uint64_t length = 0; length < SHORT_STRING_BYTES; length += sizeof(word_t)) {
        uint64_t word;
        /* LLVM would make three counters of this one, and a hit must save each register. */
        __asm__("" : "+r"(length));
        __builtin_assume(length < SHORT_STRING_BYTES && length % sizeof word == 0);
        word_t *place = (word_t *)(into->bytes + length);
        if (UNLIKELY(!guarded_load(address + length, &word)))
            return limit ? SHORTCUT_FAULT : SHORTCUT_NONE;
        if (limit - length < sizeof word)
            word &= (UINT64_C(1) << (limit - length) * 8) - 1;
        uint64_t nuls = nul_bytes(word);
        if (LIKELY(nuls)) {
            *place = word & (nuls ^ (nuls - 1));
            into->length = length + (uint64_t)__builtin_ctzll(nuls) / 8;
            return SHORTCUT_DONE;
        }
        *place = word;
    }
    return SHORTCUT_NONE;
}

HOT void platform_note_failed_read(struct context *context, uint64_t address, uint64_t size)
{
    (void)context, (void)address, (void)size;
}
