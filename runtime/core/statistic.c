/* Aggregates. Each keeps only what the script extracts from it. */
#include "runtime/core/core.h"

/* Sums of squares need 128 bits, which not every runtime's compiler can multiply or divide. */
struct wide {
    uint64_t low, high;
};

static inline struct wide wide_product(uint64_t a, uint64_t b)
{
    uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX);
    uint64_t middle = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
    uint64_t other = (a & UINT32_MAX) * (b >> 32) + (middle & UINT32_MAX);
    return (struct wide){a * b, (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)};
}

static inline struct wide wide_minus(struct wide a, struct wide b)
{
    return (struct wide){a.low - b.low, a.high - b.high - (a.low < b.low)};
}

/* The low word of the quotient, for a divisor below 2^63. */
static uint64_t wide_quotient(uint64_t high, uint64_t low, uint64_t divisor)
{
    high %= divisor;
    for (int bit = 0; bit < 64; bit++) {
        high = high << 1 | low >> 63;
        low <<= 1;
        if (high >= divisor) {
            high -= divisor;
            low |= 1;
        }
    }
    return low;
}

static inline uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static inline bool keeps(const struct shape *shape, enum extractor extractor)
{
    return shape->extractors >> extractor & 1;
}

static inline void add_squares(struct statistic *statistic, uint64_t low, uint64_t high)
{
    statistic->squares_low += low;
    statistic->squares_high += high + (statistic->squares_low < low);
}

static inline uint64_t bit_length(uint64_t value)
{
    return value ? 64 - (uint64_t)__builtin_clzll(value) : 0;
}

static inline uint64_t bucket_of(const struct buckets *buckets, int64_t value)
{
    if (!buckets->step) {
        uint64_t bits = bit_length(magnitude(value));
        uint64_t bucket = value < 0 ? LOG_BUCKETS / 2 - bits : LOG_BUCKETS / 2 + bits;
        uint64_t first = (uint64_t)buckets->low;
        if (buckets->count == LOG_BUCKETS)
            return bucket;
        return bucket < first ? 0 : smaller(bucket - first, (uint64_t)buckets->count - 1);
    }
    if (value < buckets->low)
        return 0;
    uint64_t steps = ((uint64_t)value - (uint64_t)buckets->low) / (uint64_t)buckets->step;
    return 1 + smaller(steps, (uint64_t)buckets->count - 2);
}

static inline int64_t *buckets_of(offset_t place, const struct shape *shape)
{
    return region_at(place + shape->buckets_offset);
}

/* Takes in `count` values that have this sum and range. */
static inline HOT void absorb(struct statistic *statistic, const struct shape *shape, int64_t count,
                              int64_t sum, int64_t min, int64_t max)
{
    if (keeps(shape, EXTRACT_SUM))
        statistic->sum += sum;
    if (keeps(shape, EXTRACT_MIN) && (!statistic->count || min < statistic->min))
        statistic->min = min;
    if (keeps(shape, EXTRACT_MAX) && (!statistic->count || max > statistic->max))
        statistic->max = max;
    statistic->count += count;
}

HOT void statistic_add(offset_t place, const struct shape *shape, int64_t value)
{
    struct statistic *statistic = region_at(place);
    absorb(statistic, shape, 1, value, value, value);
    if (keeps(shape, EXTRACT_VARIANCE)) {
        struct wide square = wide_product(magnitude(value), magnitude(value));
        add_squares(statistic, square.low, square.high);
    }
    if (shape->buckets.count)
        buckets_of(place, shape)[bucket_of(&shape->buckets, value)]++;
}

/* The sample variance, rounded down. With sum = q * n + r, the squared deviations add up to
 * squares - q * (sum + r) - r * r / n, and no term overflows. */
static int64_t variance(const struct statistic *statistic, uint64_t count)
{
    if (count < 2)
        return 0;
    uint64_t sum = magnitude(statistic->sum);
    uint64_t rest = sum % count;
    struct wide rest_squared = wide_product(rest, rest);
    uint64_t last = wide_quotient(rest_squared.high, rest_squared.low, count);
    last += last * count != rest_squared.low;

    struct wide deviations = {statistic->squares_low, statistic->squares_high};
    deviations = wide_minus(deviations, wide_product(sum / count, sum + rest));
    deviations = wide_minus(deviations, (struct wide){last, 0});
    return (int64_t)wide_quotient(deviations.high, deviations.low, count - 1);
}

int64_t statistic_value(offset_t place, uint64_t extractor)
{
    const struct statistic *statistic = region_at(place);
    int64_t count = LOAD_UNORDERED(statistic->count);
    if (count <= 0)
        return 0;
    switch (extractor) {
    case EXTRACT_COUNT:
        return count;
    case EXTRACT_SUM:
        return statistic->sum;
    case EXTRACT_MIN:
        return statistic->min;
    case EXTRACT_MAX:
        return statistic->max;
    case EXTRACT_AVG: {
        uint64_t mean = magnitude(statistic->sum) / (uint64_t)count;
        return (int64_t)(statistic->sum < 0 ? -mean : mean);
    }
    default:
        return variance(statistic, (uint64_t)count);
    }
}

static bool require_values(struct context *context, offset_t place)
{
    if (long_load(place))
        return true;
    error_raise(context, FAILURE_ERROR, "empty aggregate");
    return false;
}

int64_t statistic_extract(struct context *context, offset_t place, uint64_t extractor)
{
    if (extractor != EXTRACT_COUNT && extractor != EXTRACT_SUM && !require_values(context, place))
        return 0;
    return statistic_value(place, extractor);
}

int64_t statistic_bucket(struct context *context, offset_t place, const struct shape *shape, int64_t bucket)
{
    if (bucket < 0 || bucket >= shape->buckets.count) {
        error_raise(context, FAILURE_ERROR, "histogram index out of range");
        return 0;
    }
    return require_values(context, place) ? buckets_of(place, shape)[bucket] : 0;
}

uint64_t pack_histogram(struct context *context, word_t *words, uint64_t count, offset_t place,
                        const struct shape *shape)
{
    if (require_values(context, place))
        copy_words(words + count, buckets_of(place, shape), (uint64_t)shape->buckets.count);
    return count + (uint64_t)shape->buckets.count;
}

/* The smallest value that at least `percent` of the values do not exceed. */
int64_t statistic_percentile(struct context *context, offset_t place, const struct shape *shape,
                             int64_t percent)
{
    if (percent < 0 || percent > 100) {
        error_raise_number(context, "@percentile takes 0 to 100, not ", 'd', percent);
        return 0;
    }
    if (!require_values(context, place))
        return 0;
    const struct statistic *statistic = region_at(place);
    uint64_t rank = ((uint64_t)statistic->count * (uint64_t)percent + 99) / 100;
    int64_t value = rank <= 1 ? statistic->min : sketch_value_of_rank(place + shape->sketch_offset, rank);
    if (value > statistic->max || rank == (uint64_t)statistic->count)
        return statistic->max;
    return value < statistic->min ? statistic->min : value;
}

void value_clear(offset_t place, const struct shape *shape)
{
    clear_words(region_at(place),
                (shape->sketch_offset ? shape->sketch_offset : shape->value_size) / sizeof(word_t));
    if (shape->sketch_offset)
        sketch_clear(0, place + shape->sketch_offset);
}

void statistic_merge(offset_t into, const struct statistic *part, const struct shape *shape)
{
    struct statistic *whole = region_at(into);
    absorb(whole, shape, part->count, part->sum, part->min, part->max);
    if (keeps(shape, EXTRACT_VARIANCE))
        add_squares(whole, part->squares_low, part->squares_high);
    const int64_t *buckets = (const int64_t *)((const char *)part + shape->buckets_offset);
    for (int64_t i = 0; i < shape->buckets.count; i++)
        buckets_of(into, shape)[i] += buckets[i];
}

void value_merge(struct context *context, offset_t table, offset_t into, offset_t from,
                 const struct shape *shape)
{
    const struct statistic *part = region_at(from);
    if (shape->value_kind == VALUE_LONG) {
        long_store(into, long_load(into) + long_load(from));
    } else if (part->count) {
        statistic_merge(into, part, shape);
        if (shape->sketch_offset)
            sketch_merge(context, table, into + shape->sketch_offset, from + shape->sketch_offset);
    }
}

void single_merge(struct context *context, offset_t into, offset_t shard, const struct shape *shape,
                  uint64_t probe)
{
    value_merge(context, 0, into, shard, shape);
    value_clear(shard, shape);
    if (hit_of(context)->failure)
        error_report(context, probe);
}
