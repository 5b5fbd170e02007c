/* Tables as lines of text, for the screen and for --batch. The lines are in the table's arena. */
#pragma once

#include "tools/top/table.h"

struct layout {
    struct table *table;
    struct column_list columns;
    size_t width; /* in cells; 0 is no limit, and gives every digit of each figure */
};

const char *layout_title(const struct history *history, enum column column);
/* Such as "CPU by process". */
const char *layout_view_name(struct table *table, enum view view, bool by_thread);
/* Why a view has nothing, where table_has_view() says so. */
const char *layout_absence(enum view view);
/* Leaves out the columns for which there is no room, but not that of names, or `kept`. */
void layout_fit(struct layout *layout, enum column kept);
const char *layout_heading(const struct layout *layout);
const char *layout_row(const struct layout *layout, const struct row *row);
const char *layout_cell(const struct layout *layout, const struct row *row, enum column column);

/* From when to when. */
const char *layout_span(struct table *table);
/* What the whole system did, as short phrases. */
text_list layout_summary(const struct layout *layout);
