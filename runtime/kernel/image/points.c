/* A hit's own row of abi/point_table.h. */
#include "abi/point_table.h"
#include "runtime/core/format.h"
#include "runtime/kernel/image/claim.h"

extern const char point_table[] __attribute__((visibility("hidden"), aligned(sizeof(word_t))));

static inline const struct point_row *row_of(struct context *context)
{
    return (const struct point_row *)point_table + hit_of(context)->handler;
}

HOT void hit_name_point(struct context *context)
{
    const struct point_row *row = row_of(context);
    hit_of(context)->point = (const struct string *)(point_table + row->point);
    hit_of(context)->name = (const struct string *)(point_table + row->name);
}

COLD void builtin_labelled(struct context *context, struct string *result, int64_t number, int64_t value)
{
    const struct point_label *label =
        (const struct point_label *)(point_table + row_of(context)->labels) + number;
    string_copy(result, (const struct string *)(point_table + label->text));
    if (!label->bits)
        return;
    uint64_t unused = (64U - label->bits) % 64;
    uint64_t raised = (uint64_t)value << unused;
    format_long(result, core_settings.string_limit, 'p', 0, NO_PRECISION,
                label->is_signed ? (int64_t)raised >> unused : (int64_t)(raised >> unused));
    string_finish(result);
}
