/* Prometheus's text format, version 0.0.4. Each function appends to `out`. */
#pragma once

#include "abi/bundle.h"
#include "runtime/control/values.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The lines that come before a metric's series. */
void exposition_add_heading(struct buffer *out, const char *name, enum metric_kind kind, const char *help);
/* Any bytes, as they must stand between a label's quotes. Different texts stay different. */
void exposition_add_label(struct buffer *out, const char *text, size_t length);
/* The series of one element, from the words that abi/control/metrics.h describes. They may be anything. */
void exposition_add_element(struct buffer *out, const struct bundle_metric *metric, struct values *values);
/* How many series that makes. */
uint64_t exposition_series_per_element(const struct bundle_metric *metric);
