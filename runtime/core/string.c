/* Strings and integers as values. A string's padding lets it be copied and compared by the word. */
#include "runtime/core/core.h"

/* Clears the bytes from `length` to the end of their word. */
static inline void pad(struct string *string, uint64_t length)
{
    ((word_t *)string->bytes)[length / 8] &= (UINT64_C(1) << (length % 8 * 8)) - 1;
    string->length = length;
}

HOT void string_finish(struct string *string)
{
    uint64_t length = string->length;
    if (UNLIKELY(length > core_settings.string_limit)) {
        length = core_settings.string_limit;
        STORE_UNORDERED(region_header()->truncated, true);
    }
    pad(string, length);
}

HOT void string_copy(struct string *into, const struct string *from)
{
    uint64_t length = from->length;
    copy_words(into->bytes, from->bytes, string_words(length));
    into->length = length;
}

void string_load(struct string *into, offset_t from)
{
    const struct string *stored = region_at(from);
    string_set_bytes(into, stored->bytes,
                     smaller(LOAD_UNORDERED(stored->length), core_settings.string_limit));
}

void string_store(offset_t into, const struct string *from)
{
    struct string *stored = region_at(into);
    uint64_t length = smaller(LOAD_UNORDERED(from->length), core_settings.string_limit);
    copy_words(stored->bytes, from->bytes, string_words(length));
    stored->length = length;
}

/* Reads up to seven bytes past `count`, which every string and the region allow. */
void string_append_bytes(struct string *into, const char *bytes, uint64_t count)
{
    uint64_t length = into->length;
    copy_words(into->bytes + length, bytes, (smaller(count, core_settings.string_limit - length) + 7) / 8);
    into->length = length + count;
    string_finish(into);
}

void string_append(struct string *into, const struct string *tail)
{
    string_append_bytes(into, tail->bytes, tail->length);
}

void string_set_bytes(struct string *into, const char *bytes, uint64_t count)
{
    into->length = 0;
    string_append_bytes(into, bytes, count);
}

void string_set_text(struct string *into, const char *text, uint64_t limit)
{
    uint64_t length = 0;
    for (limit = smaller(limit, core_settings.string_limit); length < limit && text[length]; length++)
        into->bytes[length] = text[length];
    pad(into, length);
}

int64_t string_compare(const struct string *left, const struct string *right)
{
    uint64_t words = string_words(smaller(smaller(left->length, right->length), core_settings.string_limit));
    for (uint64_t i = 0; i < words; i++) {
        uint64_t a = ((const word_t *)left->bytes)[i];
        uint64_t b = ((const word_t *)right->bytes)[i];
        if (a != b)
            return __builtin_bswap64(a) < __builtin_bswap64(b) ? -1 : 1;
    }
    return 0;
}

HOT uint64_t string_equal(const struct string *left, const struct string *right)
{
    return left->length == right->length && string_compare(left, right) == 0;
}

HOT uint64_t pack_long(word_t *words, uint64_t count, int64_t value)
{
    words[count] = (uint64_t)value;
    return count + 1;
}

HOT uint64_t pack_string(word_t *words, uint64_t count, const struct string *string)
{
    uint64_t size = 1 + string_words(string->length);
    copy_words(words + count, string, size);
    return count + size;
}

HOT uint64_t pack_in_place(uint64_t count, const struct string *string)
{
    return count + 1 + string_words(string->length);
}

HOT int64_t long_load(offset_t place)
{
    return *(const int64_t *)region_at(place);
}

HOT void long_store(offset_t place, int64_t value)
{
    *(int64_t *)region_at(place) = value;
}

/* Works on magnitudes: the lowest integer divided by -1 then wraps, and BPF has no signed division. */
HOT int64_t long_divide(struct context *context, int64_t dividend, int64_t divisor, uint64_t remainder)
{
    if (UNLIKELY(divisor == 0)) {
        error_raise(context, FAILURE_ERROR, "division by 0");
        return 0;
    }
    uint64_t top = dividend < 0 ? -(uint64_t)dividend : (uint64_t)dividend;
    uint64_t bottom = divisor < 0 ? -(uint64_t)divisor : (uint64_t)divisor;
    uint64_t result = remainder ? top % bottom : top / bottom;
    bool negative = remainder ? dividend < 0 : (dividend < 0) != (divisor < 0);
    return (int64_t)(negative ? -result : result);
}
