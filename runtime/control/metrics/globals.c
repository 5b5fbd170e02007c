/* Each global is read twice. The survey gets the ages of its elements, from which the limits are shared out.
 * Then the oldest elements are copied, so that a series stays once it is there. Sorting and formatting come
 * after that, when no lock is held. */
#include "runtime/control/metrics/globals.h"

#include <stdlib.h>

#include "runtime/control/metrics/exposition.h"

struct survey {
    struct scrape scrape;
    VECTOR(uint64_t) stamps;
};

struct element {
    uint64_t stamp;
    size_t start; /* in the copy's words */
};

struct copy {
    struct scrape scrape;
    uint64_t most, last_stamp;
    uint64_t refused;
    VECTOR(struct element) elements;
    struct buffer words;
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
    vector_push(NULL, &copy->elements, (struct element){stamp, copy->words.length / sizeof(uint64_t)});
    return true;
}

static void put_words(struct scrape *scrape, const void *words, uint64_t count)
{
    buffer_append(&((struct copy *)scrape)->words, words, count * sizeof(uint64_t));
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
    if (copy->elements.count)
        qsort(copy->elements.items, copy->elements.count, sizeof(struct element), compare_stamps);
    const uint64_t *words = (const uint64_t *)copy->words.bytes;
    for (size_t i = 0; i < copy->elements.count; i++) {
        struct values values = {words + copy->elements.items[i].start,
                                words + copy->words.length / sizeof *words};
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
    struct copy copy = {{wants_element, put_words, 0}, .most = share / series, .last_stamp = UINT64_MAX};
    if (copy.most && survey->stamps.count > copy.most) {
        qsort(survey->stamps.items, survey->stamps.count, sizeof(uint64_t), compare_stamps);
        copy.last_stamp = survey->stamps.items[copy.most - 1];
    }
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
