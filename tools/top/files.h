/* The open files of a process, and the system calls that make them, close them and move bytes through them.
 */
#pragma once

#include "tools/top/history.h"
#include "trace/event.h"
#include "trace/number_map.h"

/* It must be closed. */
struct file_table {
    struct history *history;
    int64_t pid;
    struct number_map descriptors;
};

/* Says that a descriptor is open already. `flags` are those of open(). */
void files_describe(struct file_table *table, int64_t descriptor, const char *name, int64_t flags);
void files_inherit(struct file_table *child, const struct file_table *parent);
/* For a thread that had been taken for a process: moves its files, with what was done to them. */
void files_hand_over(struct file_table *from, struct file_table *to);
void files_exec(struct file_table *table);
void files_close_all(struct file_table *table);

enum {
    CALL_FIELDS = 4
};

/* What one type of event says of a call. */
struct call_shape {
    const struct call_kind *kind; /* NULL if the call has nothing to do with files, or is not named */
    bool is_exit, is_named;
    int fields[CALL_FIELDS];
};

/* The call that a thread is in. Zeroed, it is none. Its owner frees `path`. */
struct pending_call {
    const struct call_kind *kind;
    int64_t arguments[CALL_FIELDS];
    char *path;
};

/* False if the type is no call's entry or exit. */
bool call_shape_of(const struct event_source *source, const struct event_type *type,
                   struct call_shape *shape);
/* Adds the bytes that the call moved to the file's figures, and to the thread's. */
void files_follow_call(struct file_table *table, struct pending_call *call, const struct call_shape *shape,
                       const struct event *event, struct figures *of_thread);
/* Takes LTTng's name for a call. */
bool files_need_call(const char *name);
