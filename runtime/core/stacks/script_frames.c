/* The records of abi/script_frames.h. A bucket is a list that only grows, at its head, so there is no lock.
 */
#include "runtime/core/stacks/script_frames.h"

enum {
    LONGEST_CHAIN = 1 << 12,
    ATTEMPTS = 8,
};

static inline struct script_frames *table(void)
{
    return region_aligned_at(LOAD_ACQUIRE(user_maps()->script_frames));
}

/* tapsets/typed.tp does the same for scripts, and says how the C libraries list their blocks. */
COLD uint64_t thread_variable_address(struct context *context, const struct thread_variable *variable,
                                      uint64_t start)
{
    uint64_t thread = platform_thread_pointer(context);
    uint64_t slot = start + variable->slot;
    uint64_t offset = (uint64_t)variable->offset;
    if (!thread || variable->way == THREAD_WAY_FIXED)
        return thread ? thread + offset : 0;
    if (variable->way == THREAD_WAY_DISTANCE)
        return thread + target_word(context, slot) + offset;
    if (variable->way == THREAD_WAY_DESCRIPTOR)
        slot = target_word(context, slot + sizeof slot);
    if ((int64_t)slot < THREAD_DISTANCE_LIMIT)
        return thread + slot + offset;
    uint64_t module = target_word(context, slot);
    uint64_t size = variable->entry_size;
    int64_t list = THREAD_MODULES_AT + (size == sizeof slot) * (MUSL_THREAD_MODULES_AT - THREAD_MODULES_AT);
    uint64_t blocks = module ? target_word(context, thread + (uint64_t)list) : 0;
    if (!blocks || (size > sizeof blocks && module > target_word(context, blocks - size)))
        return 0;
    uint64_t block = target_word(context, blocks + module * size);
    if (!block || block == UINT64_MAX)
        return 0;
    return block + offset +
           (variable->way == THREAD_WAY_MODULE ? 0 : target_word(context, slot + sizeof slot));
}

static COLD uint64_t frame_hash(struct context *context, uint64_t seed)
{
    const struct string *texts = frame_texts(context);
    uint64_t hash = hash_mix(hash_mix(seed) + texts->length);
    for (uint64_t i = 0; i <= smaller(texts->length, core_settings.string_limit) / sizeof(word_t); i++)
        hash = hash_mix(hash ^ ((const word_t *)texts->bytes)[i]);
    return hash_mix(hash);
}

static COLD offset_t search(offset_t next, uint64_t key)
{
    for (uint64_t i = 0; next && i < LONGEST_CHAIN && platform_catch_up(); i++) {
        const struct script_frame *frame = region_at(next);
        if (frame->key == key)
            return next;
        next = frame->next;
    }
    return 0;
}

COLD offset_t frame_keep(struct context *context, uint64_t kind, uint64_t name_length, uint64_t line)
{
    const struct string *texts = frame_texts(context);
    uint64_t key = frame_hash(context, line << 8 | kind);
    uint64_t words = smaller(texts->length, core_settings.string_limit) / sizeof(word_t) + 1;
    uint64_t *bucket = &table()->buckets[key % SCRIPT_BUCKETS];
    offset_t own = 0;
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t first = LOAD_ACQUIRE(*bucket);
        offset_t known = search(first, key);
        own = known || own ? own : pool_take(sizeof(struct script_frame) + words * sizeof(word_t));
        if (known || !own)
            return known;
        struct script_frame *frame = region_at(own);
        frame->key = key;
        frame->next = (uint32_t)first;
        frame->kind = (uint32_t)kind;
        frame->line = (uint32_t)line;
        frame->name_length = (uint32_t)name_length;
        copy_words(frame + 1, texts->bytes, words);
        if (COMPARE_AND_SWAP(*bucket, first, own) == first)
            break;
    }
    return own;
}

HOT offset_t frame_recall(uint64_t hash)
{
    uint64_t entry = LOAD_ACQUIRE(table()->recent[hash / 2 % SCRIPT_BUCKETS]);
    return hash && entry >> 32 == hash >> 32 ? (uint32_t)entry : 0;
}

HOT void frame_remember(uint64_t hash, offset_t frame)
{
    if (hash)
        STORE_RELEASE(table()->recent[hash / 2 % SCRIPT_BUCKETS], hash >> 32 << 32 | frame);
}

HOT const struct script_frame *frame_of(uint64_t word)
{
    return word >> MAPS_TAG_SHIFT == MAPS_SCRIPT_TAG && platform_catch_up() ? region_at((uint32_t)word)
                                                                            : NULL;
}

int64_t builtin_frame_kind(struct context *context, int64_t frame)
{
    (void)context;
    const struct script_frame *record = frame_of((uint64_t)frame);
    return record ? record->kind : FRAME_NATIVE;
}
