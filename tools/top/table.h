/* One interval of a history as rows: added up by process, thread or file, and sorted. */
#pragma once

#include "tools/top/history.h"

enum view {
    VIEW_CPU,
    VIEW_COUNTERS,
    VIEW_IO,
    VIEW_EVENTS,
    VIEWS,
};

/* The figures come first, in the order of enum figure. */
enum column {
    COLUMN_TIME = FIGURE_CPU,
    COLUMN_READ = FIGURE_READ,
    COLUMN_WRITTEN = FIGURE_WRITTEN,
    COLUMN_EVENTS = FIGURE_EVENTS,
    COLUMN_COUNTERS = FIGURE_COUNTERS,
    COLUMN_SHARE = FIGURES,
    COLUMN_TOTAL,
    COLUMN_THREADS,
    COLUMN_PID,
    COLUMN_TID,
    COLUMN_PPID,
    COLUMN_DESCRIPTOR,
    COLUMN_NAME,
    COLUMNS,
};

struct column_list {
    enum column items[COLUMNS];
    size_t count;
};

enum row_kind {
    ROW_PROCESS,
    ROW_THREAD,
    ROW_FILE,
};

struct row {
    enum row_kind kind;
    struct identity is; /* the `number` of a process is NO_ID */
    struct figures figures;
    uint64_t threads;
    bool is_born, has_ended;
};

typedef VECTOR(struct row) row_list;

/* Its names last until the history changes. */
struct table {
    struct arena arena;
    const struct history *history;
    const struct interval *interval;
    row_list processes, threads;
    row_list files; /* in the order of their processes' ids */
    struct figures total;
};

/* Has the files that were used, and all those of the process `pid`. Freeing its arena frees it. */
struct table table_build(struct history *history, size_t number, int64_t pid);
/* Whether the events say anything for this view. */
bool table_has_view(const struct history *history, enum view view);
struct column_list table_columns(const struct history *history, enum view view, bool by_thread);
/* For any column but that of names. The share of a CPU is given as time. */
uint64_t table_value(const struct row *row, enum column column);
/* Amounts go down, and ids and names up. */
void table_sort(row_list *rows, enum column column);
/* A view's rows in order. In that of I/O, each process is followed by its busiest files, up to so many. */
row_list table_rows(struct table *table, enum view view, bool by_thread, enum column sort, size_t most_files);
row_list table_rows_of(struct table *table, const row_list *rows, int64_t pid);
