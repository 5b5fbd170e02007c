#include "tools/top/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/close_range.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trace/lttng_names.h"

static const char UNKNOWN[] = "(unknown)";

struct descriptor {
    struct actor *actor;
    bool closes_on_exec;
};

/* ---- The table ---- */

static struct descriptor *find(const struct file_table *table, int64_t number)
{
    return number_map_find(&table->descriptors, (uint64_t)number);
}

static void close_one(struct file_table *table, int64_t number)
{
    struct descriptor *descriptor = number_map_remove(&table->descriptors, (uint64_t)number);
    if (descriptor)
        history_end(table->history, descriptor->actor);
    free(descriptor);
}

/* The name may be that of the file that it replaces. */
static struct descriptor *add(struct file_table *table, int64_t number, const char *name, int64_t flags,
                              bool is_born)
{
    struct descriptor *descriptor = arena_new(NULL, struct descriptor);
    descriptor->actor = history_add(
        table->history, (struct identity){ACTOR_FILE, table->pid, NO_ID, number, *name ? name : UNKNOWN},
        is_born);
    descriptor->closes_on_exec = flags & O_CLOEXEC;
    close_one(table, number);
    number_map_add(NULL, &table->descriptors, (uint64_t)number, descriptor);
    return descriptor;
}

static struct descriptor *obtain(struct file_table *table, int64_t number)
{
    struct descriptor *descriptor = find(table, number);
    return descriptor ? descriptor : add(table, number, UNKNOWN, 0, false);
}

/* A copy, so that they can be closed along the way. The caller frees it. */
static actor_list list_files(const struct file_table *table)
{
    actor_list files = {0};
    for (size_t i = 0; i < table->descriptors.capacity; i++) {
        const struct descriptor *descriptor = table->descriptors.slots[i].value;
        if (descriptor)
            vector_push(NULL, &files, descriptor->actor);
    }
    return files;
}

void files_describe(struct file_table *table, int64_t descriptor, const char *name, int64_t flags)
{
    struct descriptor *known = obtain(table, descriptor);
    struct identity identity = known->actor->is;
    identity.name = *name ? name : UNKNOWN;
    known->actor = history_change(table->history, known->actor, identity);
    known->closes_on_exec = flags & O_CLOEXEC;
}

void files_inherit(struct file_table *child, const struct file_table *parent)
{
    actor_list files = list_files(parent);
    vector_each(file, &files) {
        const struct identity *is = &(*file)->is;
        add(child, is->number, is->name, find(parent, is->number)->closes_on_exec ? O_CLOEXEC : 0, true);
    }
    free((void *)files.items);
}

void files_hand_over(struct file_table *from, struct file_table *to)
{
    actor_list files = list_files(from);
    vector_each(file, &files) {
        const struct identity *is = &(*file)->is;
        if (strcmp(is->name, UNKNOWN) != 0)
            files_describe(to, is->number, is->name, 0);
        figures_add(&obtain(to, is->number)->actor->figures, &(*file)->figures);
        (*file)->figures = (struct figures){0};
        close_one(from, is->number);
    }
    free((void *)files.items);
}

enum closing {
    CLOSES_NOW,
    CLOSES_LATER, /* at the next exec */
    CLOSES_MARKED,
};

static void close_between(struct file_table *table, int64_t least, int64_t most, enum closing closing)
{
    actor_list files = list_files(table);
    vector_each(file, &files) {
        int64_t number = (*file)->is.number;
        struct descriptor *descriptor = find(table, number);
        if (number < least || number > most)
            continue;
        if (closing == CLOSES_LATER)
            descriptor->closes_on_exec = true;
        else if (closing == CLOSES_NOW || descriptor->closes_on_exec)
            close_one(table, number);
    }
    free((void *)files.items);
}

void files_exec(struct file_table *table)
{
    close_between(table, INT64_MIN, INT64_MAX, CLOSES_MARKED);
}

void files_close_all(struct file_table *table)
{
    close_between(table, INT64_MIN, INT64_MAX, CLOSES_NOW);
    free(table->descriptors.slots);
    table->descriptors = (struct number_map){0};
}

/* ---- System calls ---- */

/* The places of a call's arguments, and of the fields of its exit. */
enum {
    FIRST,
    SECOND,
    FLAGS,
    PATH,
    RESULT = FLAGS,
};

/* One that has succeeded. */
struct outcome {
    struct file_table *table;
    const struct pending_call *call;
    int64_t results[CALL_FIELDS];
    struct figures *of_thread;
};

struct call_kind {
    const char *names; /* a glob */
    void (*finish)(const struct outcome *outcome);
    const char *arguments[CALL_FIELDS];
    const char *label; /* for a file that has no path */
    const char *results[2];
};

static int64_t flags_of(const struct pending_call *call)
{
    return call->arguments[FLAGS] == NO_ID ? 0 : call->arguments[FLAGS];
}

static void add_bytes(const struct outcome *outcome, uint64_t bytes)
{
    static const enum figure DIRECTIONS[] = {[FIRST] = FIGURE_READ, [SECOND] = FIGURE_WRITTEN};
    for (size_t i = 0; i < COUNT_OF(DIRECTIONS); i++) {
        if (!outcome->call->kind->arguments[i])
            continue;
        obtain(outcome->table, outcome->call->arguments[i])->actor->figures.of[DIRECTIONS[i]] += bytes;
        outcome->of_thread->of[DIRECTIONS[i]] += bytes;
    }
}

static void on_transfer(const struct outcome *outcome)
{
    add_bytes(outcome, (uint64_t)outcome->results[RESULT]);
}

/* The result counts messages. Only tscript's traces have their bytes. */
static void on_messages(const struct outcome *outcome)
{
    if (outcome->results[FIRST] != NO_ID)
        add_bytes(outcome, (uint64_t)outcome->results[FIRST]);
}

static void on_open(const struct outcome *outcome)
{
    const struct pending_call *call = outcome->call;
    const char *name = call->path ? call->path : "";
    const struct descriptor *folder = *name && *name != '/' && call->arguments[FIRST] >= 0
                                          ? find(outcome->table, call->arguments[FIRST])
                                          : NULL;
    char full[PATH_MAX];
    if (folder) {
        const char *start = folder->actor->is.name;
        snprintf(full, sizeof full, "%s/%s", strcmp(start, "/") == 0 ? "" : start, name);
    }
    add(outcome->table, outcome->results[RESULT], folder ? full : name, flags_of(call), true);
}

static void on_create(const struct outcome *outcome)
{
    add(outcome->table, outcome->results[RESULT], outcome->call->kind->label, flags_of(outcome->call), true);
}

static void on_pair(const struct outcome *outcome)
{
    for (size_t end = FIRST; end <= SECOND; end++)
        if (outcome->results[end] != NO_ID)
            add(outcome->table, outcome->results[end], outcome->call->kind->label, flags_of(outcome->call),
                true);
}

static void duplicate(const struct outcome *outcome, int64_t flags)
{
    const struct descriptor *old = find(outcome->table, outcome->call->arguments[FIRST]);
    if (outcome->call->arguments[FIRST] != outcome->results[RESULT])
        add(outcome->table, outcome->results[RESULT], old ? old->actor->is.name : UNKNOWN, flags, true);
}

static void on_dup(const struct outcome *outcome)
{
    duplicate(outcome, flags_of(outcome->call));
}

static void on_fcntl(const struct outcome *outcome)
{
    int64_t command = outcome->call->arguments[SECOND];
    struct descriptor *descriptor = find(outcome->table, outcome->call->arguments[FIRST]);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        duplicate(outcome, command == F_DUPFD ? 0 : O_CLOEXEC);
    else if (command == F_SETFD && descriptor)
        descriptor->closes_on_exec = flags_of(outcome->call) & FD_CLOEXEC;
}

static void on_close(const struct outcome *outcome)
{
    close_one(outcome->table, outcome->call->arguments[FIRST]);
}

static void on_close_range(const struct outcome *outcome)
{
    const struct pending_call *call = outcome->call;
    close_between(outcome->table, (uint32_t)call->arguments[FIRST], (uint32_t)call->arguments[SECOND],
                  flags_of(call) & CLOSE_RANGE_CLOEXEC ? CLOSES_LATER : CLOSES_NOW);
}

/* The flags of sockets and the like have O_CLOEXEC's bit for the same purpose. */
static const struct call_kind CALLS[] = {
    {"@(read?(v)|pread64|preadv?(2)|recv?(from|msg))", on_transfer, .arguments = {"fd"}},
    {"@(write?(v)|pwrite64|pwritev?(2)|send?(to|msg))", on_transfer, .arguments = {NULL, "fd"}},
    {"recvmmsg", on_messages, {"fd"}, .results = {"bytes"}},
    {"sendmmsg", on_messages, {NULL, "fd"}, .results = {"bytes"}},
    {"sendfile?(64)", on_transfer, .arguments = {"in_fd", "out_fd"}},
    {"@(splice|copy_file_range)", on_transfer, .arguments = {"fd_in", "fd_out"}},
    {"open?(at|at2)", on_open, .arguments = {"dfd", NULL, "flags", "filename"}},
    {"creat", on_open, .arguments = {[PATH] = "pathname"}},
    {"socket", on_create, {[FLAGS] = "type"}, .label = "socket"},
    {"accept?(4)", on_create, {[FLAGS] = "flags"}, .label = "socket"},
    {"eventfd?(2)", on_create, {[FLAGS] = "flags"}, .label = "eventfd"},
    {"signalfd?(4)", on_create, {[FLAGS] = "flags"}, .label = "signalfd"},
    {"timerfd_create", on_create, {[FLAGS] = "flags"}, .label = "timerfd"},
    {"epoll_create?(1)", on_create, {[FLAGS] = "flags"}, .label = "eventpoll"},
    {"inotify_init?(1)", on_create, {[FLAGS] = "flags"}, .label = "inotify"},
    {"memfd_create", on_create, .label = "memfd"},
    {"pipe?(2)", on_pair, {[FLAGS] = "flags"}, "pipe", {"fildes_0", "fildes_1"}},
    {"socketpair", on_pair, {[FLAGS] = "type"}, "socket", {"usockvec_0", "usockvec_1"}},
    {"dup", on_dup, .arguments = {"fildes"}},
    {"dup[23]", on_dup, .arguments = {"oldfd", NULL, "flags"}},
    {"fcntl?(64)", on_fcntl, .arguments = {"fd", "cmd", "arg"}},
    {"close", on_close, .arguments = {"fd"}},
    {"close_range", on_close_range, .arguments = {"fd", "max_fd", "flags"}},
};

static const struct call_kind *kind_of(const char *name)
{
    for (const struct call_kind *kind = CALLS; kind < CALLS + COUNT_OF(CALLS); kind++)
        if (fnmatch(kind->names, name, FNM_EXTMATCH) == 0)
            return kind;
    return NULL;
}

bool files_need_call(const char *name)
{
    return kind_of(name);
}

bool call_shape_of(const struct event_source *source, const struct event_type *type, struct call_shape *shape)
{
    const char *name = lttng_call_of(source, type, &shape->is_exit);
    if (!name)
        return false;
    const struct call_kind *kind = shape->kind = kind_of(name);
    const char *results[CALL_FIELDS] = {kind ? kind->results[FIRST] : NULL,
                                        kind ? kind->results[SECOND] : NULL, "ret"};
    shape->is_named = *name;
    for (size_t i = 0; i < CALL_FIELDS; i++)
        shape->fields[i] = event_type_field(type, kind && !shape->is_exit ? kind->arguments[i] : results[i]);
    return true;
}

static void take_numbers(int64_t *numbers, const struct call_shape *shape, const struct event *event)
{
    for (size_t i = 0; i < CALL_FIELDS; i++)
        numbers[i] = shape->fields[i] == NO_FIELD ? NO_ID : event_number(event, shape->fields[i]);
}

void files_follow_call(struct file_table *table, struct pending_call *call, const struct call_shape *shape,
                       const struct event *event, struct figures *of_thread)
{
    /* An exit without its entry is that of a call which began before the events did. */
    if (!shape->is_exit || (shape->is_named && shape->kind != call->kind)) {
        free(call->path);
        *call = (struct pending_call){shape->kind, {NO_ID, NO_ID, NO_ID, NO_ID}, NULL};
    }
    if (!call->kind)
        return;
    if (shape->is_exit) {
        struct outcome outcome = {table, call, .of_thread = of_thread};
        take_numbers(outcome.results, shape, event);
        if (outcome.results[RESULT] >= 0)
            call->kind->finish(&outcome);
        call->kind = NULL;
        return;
    }
    take_numbers(call->arguments, shape, event);
    const char *path = event_text(event, shape->fields[PATH]);
    call->path = *path ? arena_text(NULL, path, strlen(path)) : NULL;
}
