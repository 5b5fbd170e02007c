#include "tools/top/batch.h"

#include <errno.h>
#include <stdio.h>

#include "support/system/interrupt.h"
#include "tools/top/layout.h"

static bool is_idle(const struct row *row, const struct column_list *columns)
{
    for (size_t i = 0; i < columns->count; i++)
        if (columns->items[i] < COLUMN_THREADS && table_value(row, columns->items[i]))
            return false;
    return true;
}

static void print_view(const struct batch *batch, struct table *table, enum view view)
{
    struct layout layout = {table, table_columns(batch->history, view, batch->by_thread), 0};
    row_list rows = table_rows(table, view, batch->by_thread, layout.columns.items[0], SIZE_MAX);
    printf("\n%s\n%s\n", layout_view_name(table, view, batch->by_thread), layout_heading(&layout));
    vector_each(row, &rows)
        if (!is_idle(row, &layout.columns))
            puts(layout_row(&layout, row));
}

static void print_interval(const struct batch *batch, size_t number)
{
    struct table table = table_build(batch->history, number, NO_ID);
    text_list summary = layout_summary(&(struct layout){.table = &table});
    printf("%s%s\n%s\n", number ? "\n" : "", layout_span(&table),
           text_list_join(&table.arena, &summary, ", "));
    for (enum view view = 0; view < VIEWS; view++)
        if (batch->shows[view] && table_has_view(batch->history, view))
            print_view(batch, &table, view);
    arena_free(&table.arena);
}

bool batch_update(struct display *display)
{
    struct batch *batch = (struct batch *)display;
    while (batch->printed < batch->history->count) {
        print_interval(batch, batch->printed++);
        if (fflush(stdout) != 0 || ferror(stdout))
            batch->error = errno ? errno : EIO;
    }
    history_trim(batch->history, 0);
    return !batch->error && (batch->stops_by_itself || !interrupt_has_come());
}
