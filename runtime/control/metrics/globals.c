/* Each global is read twice. The survey gets the ages of its elements, from which the limits are shared out.
 * Then the oldest elements are copied, so that a series stays once it is there. Sorting and formatting come
 * after that, when no lock is held. */
#include "runtime/control/metrics/globals.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/control/metrics/exposition.h"
#include "support/system/clock.h"

#define TIME_FOR_PIECES (500 * MILLISECOND) /* of one global */

struct survey {
    struct scrape scrape;
    VECTOR(uint64_t) stamps;
};

struct element {
    uint64_t stamp;
    size_t start, key_words; /* in the copy's words */
};

struct copy {
    struct scrape scrape;
    uint64_t most, last_stamp;
    uint64_t refused;
    VECTOR(struct element) elements;
    struct buffer words;
    struct {
        size_t elements, bytes;
        uint64_t refused;
    } before_table;
    bool may_repeat;
    int64_t deadline;
};

static void run_scrape(struct session *session, struct scrape *scrape, size_t metric)
{
    scrape_function *function;
    handlers_find(session, SCRAPE_SYMBOL, (void *)&function);
    if (function)
        function(&session->context->context, scrape, metric);
}

static bool note_stamp(struct scrape *scrape, uint64_t stamp)
{
    vector_push(NULL, &((struct survey *)scrape)->stamps, stamp);
    return false;
}

static bool wants_element(struct scrape *scrape, uint64_t stamp)
{
    struct copy *copy = (struct copy *)scrape;
    if (stamp > copy->last_stamp || copy->elements.count >= copy->most ||
        copy->words.length > MOST_PAGE_BYTES) {
        copy->refused++;
        return false;
    }
    vector_push(NULL, &copy->elements, (struct element){stamp, copy->words.length / sizeof(uint64_t), 0});
    return true;
}

static void put_words(struct scrape *scrape, const void *words, uint64_t count)
{
    buffer_append(&((struct copy *)scrape)->words, words, count * sizeof(uint64_t));
}

static void note_event(struct scrape *scrape, enum scrape_event event)
{
    enum {
        SPARE_BYTES = 64 << 10
    };
    struct copy *copy = (struct copy *)scrape;
    if (event == SCRAPE_RESTART) {
        copy->elements.count = copy->before_table.elements;
        copy->words.length = copy->before_table.bytes;
        copy->refused = copy->before_table.refused;
        return;
    }
    if (event == SCRAPE_TABLE) {
        copy->before_table.elements = copy->elements.count;
        copy->before_table.bytes = copy->words.length;
        copy->before_table.refused = copy->refused;
    }
    copy->may_repeat |= event == SCRAPE_PAUSE;
    scrape->is_late = clock_now() > copy->deadline;
    /* It grows now, and not while the lock is held. */
    if (copy->words.capacity - copy->words.length < SPARE_BYTES) {
        buffer_extend(&copy->words, SPARE_BYTES);
        copy->words.length -= SPARE_BYTES;
    }
}

static struct values values_of(const struct copy *copy, const struct element *element)
{
    const uint64_t *words = (const uint64_t *)copy->words.bytes;
    return (struct values){words + element->start, words + copy->words.length / sizeof *words};
}

static int compare_keys(const void *left, const void *right, void *copy)
{
    const struct element *a = left;
    const struct element *b = right;
    if (a->key_words != b->key_words)
        return a->key_words < b->key_words ? -1 : 1;
    return memcmp(values_of(copy, a).next, values_of(copy, b).next, a->key_words * sizeof(uint64_t));
}

/* Of those with one key, the newest stays. */
static void drop_repeats(const struct bundle_metric *metric, struct copy *copy)
{
    vector_each(element, &copy->elements) {
        struct values values = values_of(copy, element);
        for (size_t i = 0; i + (metric->kind == METRIC_INFO) < metric->labels.count; i++) {
            if (metric->string_labels >> i & 1)
                take_string(&values);
            else
                take_long(&values);
        }
        element->key_words = (size_t)(values.next - values_of(copy, element).next);
    }
    struct element *elements = copy->elements.items;
    qsort_r(elements, copy->elements.count, sizeof *elements, compare_keys, copy);
    size_t kept = 0;
    vector_each(element, &copy->elements) {
        if (!kept || compare_keys(&elements[kept - 1], element, copy) != 0)
            elements[kept++] = *element;
        else if (element->stamp > elements[kept - 1].stamp)
            elements[kept - 1] = *element;
    }
    copy->elements.count = kept;
}

/* For stamps, and for elements, which start with theirs. */
static int compare_stamps(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The most series that any one metric may have, so that all fit. Only the largest metrics lose any. */
static uint64_t fair_share(const struct bundle *bundle, const struct survey *surveys)
{
    uint64_t share = 0;
    for (uint64_t step = 1 << 20; step; step /= 2) {
        uint64_t total = 0;
        for (size_t i = 0; i < bundle->metrics.count; i++) {
            uint64_t series =
                surveys[i].stamps.count * exposition_series_per_element(&bundle->metrics.items[i]);
            total += series < share + step ? series : share + step;
        }
        share += total <= MOST_SERIES && share + step <= MOST_SERIES ? step : 0;
    }
    return share;
}

/* Returns the number of elements that did not fit below `end`, a length of `out`. */
static uint64_t write_elements(const struct bundle_metric *metric, struct copy *copy, struct buffer *out,
                               size_t end)
{
    if (!copy->elements.count)
        return 0;
    if (copy->may_repeat)
        drop_repeats(metric, copy);
    qsort(copy->elements.items, copy->elements.count, sizeof(struct element), compare_stamps);
    for (size_t i = 0; i < copy->elements.count; i++) {
        struct values values = values_of(copy, &copy->elements.items[i]);
        size_t before = out->length;
        exposition_add_element(out, metric, &values);
        if (out->length > end) {
            out->length = before;
            return copy->elements.count - i;
        }
    }
    return 0;
}

static uint64_t write_metric(struct session *session, size_t number, struct survey *survey, uint64_t share,
                             struct buffer *out)
{
    enum {
        BYTES_KEPT_PER_METRIC = 64 << 10
    };
    const struct bundle_metric *metric = &session->bundle->metrics.items[number];
    uint64_t series = exposition_series_per_element(metric);
    struct copy copy = {{.wants = wants_element, .put = put_words, .note = note_event},
                        .deadline = clock_now() + TIME_FOR_PIECES,
                        .most = share / series,
                        .last_stamp = UINT64_MAX};
    if (copy.most && survey->stamps.count > copy.most) {
        qsort(survey->stamps.items, survey->stamps.count, sizeof(uint64_t), compare_stamps);
        copy.last_stamp = survey->stamps.items[copy.most - 1];
    }
    copy.elements.capacity = survey->stamps.count + 1;
    copy.elements.items = memory_resize(NULL, copy.elements.capacity * sizeof(struct element));
    run_scrape(session, &copy.scrape, number);

    char *help = arena_printf(NULL, "The script's global %s.", metric->global);
    exposition_add_heading(out, metric->name, (enum metric_kind)metric->kind, help);
    free(help);
    /* One with long labels leaves some room for those after it. */
    size_t kept = (session->bundle->metrics.count - 1 - number) * BYTES_KEPT_PER_METRIC;
    size_t end = MOST_PAGE_BYTES - (kept < MOST_PAGE_BYTES / 2 ? kept : MOST_PAGE_BYTES / 2);
    uint64_t missing = write_elements(metric, &copy, out, end) + copy.refused + copy.scrape.unreachable;
    free(copy.elements.items);
    buffer_free(&copy.words);
    return missing * series;
}

void globals_write(struct session *session, struct buffer *out, uint64_t *left_out)
{
    size_t count = session->bundle->metrics.count;
    struct survey *surveys = arena_array(NULL, struct survey, count + 1);
    for (size_t i = 0; i < count; i++) {
        surveys[i].scrape.wants = note_stamp;
        run_scrape(session, &surveys[i].scrape, i);
    }
    uint64_t share = fair_share(session->bundle, surveys);
    for (size_t i = 0; i < count; i++) {
        left_out[i] = write_metric(session, i, &surveys[i], share, out);
        free(surveys[i].stamps.items);
    }
    free(surveys);
}
