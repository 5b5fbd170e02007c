/* The core's platform inside a traced process. Only waiting makes system calls here. */
#include "runtime/core/by_words.h"
#include "runtime/core/process.h"
#include "runtime/inprocess/agent/agent.h"

enum {
    SPINS = 100,
    YIELDS = 20,
    NAP_NANOSECONDS = 100000,
    SHORT_STRING_BYTES = 128,
    LOCK_NAPS = 20000, /* two seconds or more */
};

HOT char *platform_region(void)
{
    return region;
}

static void nap(void)
{
    struct kernel_time span = {0, NAP_NANOSECONDS};
    system_call(__NR_nanosleep, (uint64_t)&span, 0, 0, 0);
}

bool platform_wait_for_lock(struct context *context, uint64_t attempt)
{
    if (attempt < SPINS) {
        cpu_pause();
    } else if (attempt < SPINS + YIELDS) {
        system_call(__NR_sched_yield, 0, 0, 0, 0);
    } else {
        nap();
        /* The owner may be waiting for slow output, which is no reason to lose a hit. */
        while (LOAD_UNORDERED(region_header()->output_stalled) && supervisor_is_alive(context))
            nap();
    }
    return attempt < LOCK_NAPS && supervisor_is_alive(context);
}

void platform_emit(struct context *context, const struct record *record)
{
    ring_write(context, record);
}

bool platform_wait_for_room(struct context *context)
{
    nap();
    return supervisor_is_alive(context);
}

static inline bool is_plausible(uint64_t space, uint64_t address)
{
    return space == SPACE_USER && address - SMALLEST_PAGE_BYTES < USER_ADDRESS_END - SMALLEST_PAGE_BYTES;
}

/* The only way in which the agent reads the target's memory. */
static inline HOT bool load_word(struct context *context, uint64_t space, uint64_t address, uint64_t *value)
{
    (void)context, (void)space;
    return guarded_load(address, value);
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
    if (UNLIKELY(!is_plausible(space, address)))
        return false;
    if (UNLIKELY(size - 1 >= sizeof word || !is_in_one_page(address, sizeof word)))
        return agent_read_slowly(context, into, address, size);
    if (UNLIKELY(!load_word(context, space, address, &word)))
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
    return is_plausible(space, address) ? read_text_by_words(load_word, context, space, into, address, limit)
                                        : -1;
}

/* Within one page, words can be loaded from any address. They are then stored whole, and so can be read back
 * at once. */
HOT enum shortcut platform_try_user_string(struct context *context, struct string *into, uint64_t address,
                                           uint64_t limit)
{
    if (UNLIKELY(!is_plausible(SPACE_USER, address) || !is_in_one_page(address, SHORT_STRING_BYTES) ||
                 core_settings.string_limit < SHORT_STRING_BYTES))
        return SHORTCUT_NONE;
    for (uint64_t length = 0; length < SHORT_STRING_BYTES; length += sizeof(word_t)) {
        uint64_t word;
        /* LLVM would make three counters of this one, and a hit must save each register. */
        __asm__("" : "+r"(length));
        __builtin_assume(length < SHORT_STRING_BYTES && length % sizeof word == 0);
        word_t *place = (word_t *)(into->bytes + length);
        if (UNLIKELY(!load_word(context, SPACE_USER, address + length, &word)))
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

HOT int64_t builtin_pid(struct context *context)
{
    return thread_of(context)->pid;
}

HOT int64_t builtin_tid(struct context *context)
{
    return thread_of(context)->tid;
}

const struct subject *platform_subject(struct context *context)
{
    (void)context;
    return NULL;
}

int64_t builtin_arguments(struct context *context, int64_t wants_end)
{
    return (int64_t)(wants_end ? process_of(context)->arguments_end : process_of(context)->arguments_start);
}

void builtin_execname(struct context *context, struct string *result)
{
    string_set_text(result, thread_of(context)->name, AGENT_NAME_BYTES - 1);
}

int64_t builtin_wall_clock(struct context *context)
{
    return read_clock(context, CLOCK_WALL);
}
