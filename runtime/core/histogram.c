/* Histograms as text, in SystemTap's layout. */
#include "runtime/core/format.h"

enum {
    BAR_WIDTH = 50,
    MARGIN = 2, /* empty buckets that are shown beside a used one */
};

struct chart {
    const struct buckets *buckets;
    const int64_t *counts;
    int64_t first, last;
    int64_t label_width;
    uint64_t scale; /* values per mark of a bar */
};

static int64_t label_value(const struct buckets *buckets, int64_t bucket)
{
    if (buckets->step) {
        int64_t inner = bucket - 1 + (bucket == 0) - (bucket == buckets->count - 1);
        return (int64_t)((uint64_t)buckets->low + (uint64_t)inner * (uint64_t)buckets->step);
    }
    int64_t distance = bucket - LOG_BUCKETS / 2;
    if (distance == 0)
        return 0;
    uint64_t power = UINT64_C(1) << (((distance < 0 ? -distance : distance) - 1) & 63);
    return (int64_t)(distance < 0 ? -power : power);
}

static char label_mark(const struct buckets *buckets, int64_t bucket)
{
    if (buckets->step && bucket == 0)
        return '<';
    return buckets->step && bucket == buckets->count - 1 ? '>' : '\0';
}

static int64_t label_length(const struct buckets *buckets, int64_t bucket)
{
    int64_t value = label_value(buckets, bucket);
    return (label_mark(buckets, bucket) != '\0') + (value < 0) +
           format_digit_count(value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
}

static bool is_near_values(const struct chart *chart, int64_t bucket)
{
    for (int64_t i = bucket - MARGIN; i <= bucket + MARGIN; i++)
        if (i >= 0 && i < chart->buckets->count && chart->counts[i])
            return true;
    return false;
}

static void choose_rows(struct chart *chart)
{
    const struct buckets *buckets = chart->buckets;
    chart->first = 0;
    chart->last = buckets->count - 1;
    while (chart->first < chart->last && !chart->counts[chart->first])
        chart->first++;
    while (chart->last > chart->first && !chart->counts[chart->last])
        chart->last--;
    /* The margin does not reach into negative values, nor into an empty bucket beyond a linear range. */
    int64_t floor = buckets->step ? 1 : (chart->first >= LOG_BUCKETS / 2) * (LOG_BUCKETS / 2);
    int64_t ceiling = buckets->count - 1 - (buckets->step != 0);
    for (int i = 0; i < MARGIN; i++) {
        chart->first -= chart->first > floor;
        chart->last += chart->last < ceiling;
    }
}

static void measure(struct chart *chart)
{
    uint64_t largest = 1;
    chart->label_width = sizeof "value" - 1;
    for (int64_t i = chart->first; i <= chart->last; i++) {
        if (label_length(chart->buckets, i) > chart->label_width)
            chart->label_width = label_length(chart->buckets, i);
        if ((uint64_t)chart->counts[i] > largest)
            largest = (uint64_t)chart->counts[i];
    }
    chart->scale = (largest - 1) / BAR_WIDTH + 1;
}

static void put_row(struct string *out, uint64_t limit, const struct chart *chart, int64_t bucket,
                    int64_t digits)
{
    format_repeat(out, limit, ' ', chart->label_width - label_length(chart->buckets, bucket));
    if (label_mark(chart->buckets, bucket))
        format_byte(out, limit, label_mark(chart->buckets, bucket));
    format_long(out, limit, 'd', 0, NO_PRECISION, label_value(chart->buckets, bucket));
    format_text(out, limit, " |");
    int64_t marks = (int64_t)((uint64_t)chart->counts[bucket] / chart->scale);
    format_repeat(out, limit, '@', marks);
    format_repeat(out, limit, ' ', BAR_WIDTH + 1 - marks);
    format_long(out, limit, 'd', digits, NO_PRECISION, chart->counts[bucket]);
    format_byte(out, limit, '\n');
}

void format_histogram(struct string *out, uint64_t limit, const struct buckets *buckets,
                      const int64_t *counts)
{
    struct chart chart;
    chart.buckets = buckets;
    chart.counts = counts;
    choose_rows(&chart);
    measure(&chart);
    int64_t digits = 1;
    for (int64_t i = chart.first; i <= chart.last; i++)
        if (format_digit_count((uint64_t)counts[i], 10) > digits)
            digits = format_digit_count((uint64_t)counts[i], 10);

    format_repeat(out, limit, ' ', chart.label_width - (int64_t)(sizeof "value" - 1));
    format_text(out, limit, "value |");
    format_repeat(out, limit, '-', BAR_WIDTH);
    format_text(out, limit, " count\n");
    for (int64_t i = chart.first; i <= chart.last; i++) {
        if (is_near_values(&chart, i)) {
            put_row(out, limit, &chart, i, digits);
        } else if (is_near_values(&chart, i - 1)) {
            format_repeat(out, limit, ' ', chart.label_width + 1);
            format_text(out, limit, "~\n");
        }
    }
    format_byte(out, limit, '\n');
}
