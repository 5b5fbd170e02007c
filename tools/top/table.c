#include "tools/top/table.h"

#include <stdlib.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_identities(const void *left, const void *right)
{
    const struct identity *a = &((const struct row *)left)->is;
    const struct identity *b = &((const struct row *)right)->is;
    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    return a->number != b->number ? COMPARE(a->number, b->number) : strcmp(a->name, b->name);
}

static void merge(struct row *into, const struct row *row)
{
    figures_add(&into->figures, &row->figures);
    into->threads += row->threads;
    into->is_born &= row->is_born;
    into->has_ended &= row->has_ended;
}

/* A file that was closed and is open again is one row. */
static void merge_equals(row_list *rows)
{
    size_t kept = 0;
    if (rows->count)
        qsort(rows->items, rows->count, sizeof(struct row), compare_identities);
    vector_each(row, rows) {
        if (kept && compare_identities(&rows->items[kept - 1], row) == 0)
            merge(&rows->items[kept - 1], row);
        else
            rows->items[kept++] = *row;
    }
    rows->count = kept;
}

/* A process is named after its main thread, or else its first. */
static void add_processes(struct table *table)
{
    vector_each(thread, &table->threads) {
        bool is_new = !table->processes.count || vector_last(&table->processes).is.pid != thread->is.pid;
        if (is_new)
            vector_push(&table->arena, &table->processes, *thread);
        struct row *process = &vector_last(&table->processes);
        if (!is_new)
            merge(process, thread);
        if (thread->is.number == thread->is.pid)
            process->is = thread->is;
        process->kind = ROW_PROCESS;
        process->is.number = NO_ID;
        figures_add(&table->total, &thread->figures);
    }
}

struct table table_build(struct history *history, size_t number, int64_t pid)
{
    struct table table = {.history = history, .interval = history_interval(history, number)};
    deed_list deeds = history_deeds(history, &table.arena, number, pid);
    vector_each(deed, &deeds) {
        const struct actor *actor = deed->actor;
        bool is_thread = actor->is.kind == ACTOR_THREAD;
        vector_push(&table.arena, is_thread ? &table.threads : &table.files,
                    (struct row){is_thread ? ROW_THREAD : ROW_FILE, actor->is, deed->figures, is_thread,
                                 actor->is_born && actor->first == number,
                                 actor->has_ended && actor->last == number});
    }
    merge_equals(&table.threads);
    merge_equals(&table.files);
    add_processes(&table);
    return table;
}

bool table_has_view(const struct history *history, enum view view)
{
    if (view == VIEW_COUNTERS)
        return history->counters.count;
    return view == VIEW_EVENTS ? history->has_user_events : history->has_system_events;
}

struct column_list table_columns(const struct history *history, enum view view, bool by_thread)
{
    struct column_list columns = {0};
    if (view == VIEW_CPU)
        columns = (struct column_list){{COLUMN_SHARE, COLUMN_TIME}, 2};
    else if (view == VIEW_IO)
        columns = (struct column_list){{COLUMN_TOTAL, COLUMN_READ, COLUMN_WRITTEN}, 3};
    else if (view == VIEW_EVENTS)
        columns = (struct column_list){{COLUMN_EVENTS}, 1};
    for (size_t i = 0; view == VIEW_COUNTERS && i < history->counters.count; i++)
        columns.items[columns.count++] = (enum column)(COLUMN_COUNTERS + i);
    columns.items[columns.count++] = COLUMN_PID;
    if (by_thread || view != VIEW_COUNTERS)
        columns.items[columns.count++] =
            by_thread ? COLUMN_TID : (view == VIEW_IO ? COLUMN_DESCRIPTOR : COLUMN_THREADS);
    if (view == VIEW_CPU)
        columns.items[columns.count++] = COLUMN_PPID;
    columns.items[columns.count++] = COLUMN_NAME;
    return columns;
}

uint64_t table_value(const struct row *row, enum column column)
{
    const uint64_t *of = row->figures.of;
    switch (column) {
    case COLUMN_SHARE:
        return of[FIGURE_CPU];
    case COLUMN_TOTAL:
        return of[FIGURE_READ] + of[FIGURE_WRITTEN];
    case COLUMN_THREADS:
        return row->threads;
    case COLUMN_PID:
        return (uint64_t)row->is.pid;
    case COLUMN_PPID:
        return (uint64_t)row->is.ppid;
    case COLUMN_TID:
    case COLUMN_DESCRIPTOR:
        return (uint64_t)row->is.number;
    default:
        return column < COLUMN_SHARE ? of[column] : 0;
    }
}

static int compare_rows(const void *left, const void *right, void *by)
{
    enum column column = *(const enum column *)by;
    const struct row *a = left;
    const struct row *b = right;
    int order = column == COLUMN_NAME ? strcmp(a->is.name, b->is.name)
                                      : COMPARE(table_value(a, column), table_value(b, column));
    if (!order)
        return compare_identities(a, b);
    return column < COLUMN_PID ? -order : order;
}

void table_sort(row_list *rows, enum column column)
{
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof(struct row), compare_rows, &column);
}

row_list table_rows_of(struct table *table, const row_list *rows, int64_t pid)
{
    size_t first = 0;
    for (size_t end = rows->count; first < end;) {
        size_t middle = (first + end) / 2;
        if (rows->items[middle].is.pid < pid)
            first = middle + 1;
        else
            end = middle;
    }
    row_list found = {0};
    for (size_t i = first; i < rows->count && rows->items[i].is.pid == pid; i++)
        vector_push(&table->arena, &found, rows->items[i]);
    return found;
}

row_list table_rows(struct table *table, enum view view, bool by_thread, enum column sort, size_t most_files)
{
    row_list rows = by_thread ? table->threads : table->processes;
    rows.items = arena_copy(&table->arena, rows.items, rows.count * sizeof(struct row));
    rows.capacity = rows.count;
    table_sort(&rows, sort);
    if (view != VIEW_IO || by_thread)
        return rows;
    row_list nested = {0};
    vector_each(process, &rows) {
        row_list files = table_rows_of(table, &table->files, process->is.pid);
        table_sort(&files, COLUMN_TOTAL);
        files.count = files.count < most_files ? files.count : most_files;
        table_sort(&files, sort);
        vector_push(&table->arena, &nested, *process);
        vector_each(file, &files)
            vector_push(&table->arena, &nested, *file);
    }
    return nested;
}
