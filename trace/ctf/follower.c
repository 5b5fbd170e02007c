#include "trace/ctf/follower.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/clock.h"
#include "support/system/file.h"
#include "trace/ctf/reader.h"
#include "trace/ctf/tail.h"
#include "trace/ctf/watermark.h"
#include "trace/folders.h"
#include "trace/number_map.h"

#define POLL_PERIOD (10 * MILLISECOND)
#define FIRST_FLUSH_PATIENCE (10 * SECOND)

enum {
    OPEN_ATTEMPTS = 5, /* the library may catch a file in the middle of a change */
    EVENT_HEAD_BYTES = sizeof(uint16_t) + sizeof(uint64_t),
};

struct cursor {
    struct tail tail;
    uint64_t cpu;
    uint64_t file, next_file; /* in a stream of several files, their numbers plus 1; UINT64_MAX is none */
    size_t at;                /* in its events */
    bool is_dry;
    uint64_t lost; /* that has been passed on */
};

/* A type as it is in the streams. Its sequences, such as stacks, are not passed on. */
struct stored_type {
    const struct event_type *type;
    VECTOR(struct field_array) sequences;
};

/* The trace of one `start`, change or rotation. */
struct run {
    struct arena arena;
    unsigned number;
    int descriptor;          /* of its folder, which a rotation moves */
    const char *folder;      /* by way of that */
    struct number_map types; /* struct stored_type, by their ids in its streams */
    struct field_value *values;
    struct number_map by_cpu;
    VECTOR(struct cursor *) cursors;
};

struct follower {
    struct event_source source;
    const struct following *following;
    struct run run;
    int64_t time;
    bool goes_on;
};

static bool is_trace(struct arena *arena, const char *folder)
{
    return access(arena_printf(arena, "%s/metadata", folder), F_OK) == 0;
}

static struct run_numbers find_runs(struct arena *arena, const char *root)
{
    return is_trace(arena, root) ? (struct run_numbers){1, 1} : folder_kernel_runs(root);
}

static const char *run_folder(struct arena *arena, const char *root, unsigned number)
{
    return is_trace(arena, root) ? root
                                 : folder_numbered(arena, arena_printf(arena, "%s/kernel", root), number);
}

/* While a rotation is under way, the current trace may be missing. */
static void await_rotation(struct arena *arena, const char *root)
{
    const char *sign = arena_printf(arena, "%s/" ARCHIVING_FOLDER, root);
    for (int64_t deadline = clock_now() + FIRST_FLUSH_PATIENCE;
         access(sign, F_OK) == 0 && clock_now() < deadline;)
        clock_sleep(MILLISECOND);
}

bool follower_is_growing(const char *folder)
{
    struct arena arena = {0};
    int64_t time;
    await_rotation(&arena, folder);
    unsigned last = find_runs(&arena, folder).last;
    bool is_growing = last && watermark_read(run_folder(&arena, folder, last), &time);
    arena_free(&arena);
    return is_growing;
}

static void end_run(struct event_source *source)
{
    struct run *run = &((struct follower *)source)->run;
    vector_each(cursor, &run->cursors)
        tail_close(&(*cursor)->tail);
    if (run->folder)
        close(run->descriptor);
    arena_free(&run->arena);
    *run = (struct run){0};
}

static void copy_types(struct follower *follower, const struct event_source *trace)
{
    struct arena *arena = &follower->source.arena;
    struct run *run = &follower->run;
    size_t most_fields = 0;
    vector_each(item, &trace->types) {
        const struct event_type *type = *item;
        struct event_type *copy = events_add_type(&follower->source, type->name, type->domain);
        copy->context_count = type->context_count;
        vector_each(field, &type->fields) {
            vector_push(arena, &copy->fields, *field);
            vector_last(&copy->fields).name = arena_text(arena, field->name, strlen(field->name));
        }
        most_fields = type->fields.count > most_fields ? type->fields.count : most_fields;
        struct stored_type *stored = number_map_obtain(&run->arena, &run->types, type->id, sizeof *stored);
        if (stored->type)
            continue;
        stored->type = copy;
        vector_each(array, &type->arrays)
            if (!array->flat_count && array->place)
                vector_push(&run->arena, &stored->sequences, *array);
    }
    run->values = arena_array(&run->arena, struct field_value, most_fields);
}

static bool begin_run(struct follower *follower, unsigned number, struct problem *problem)
{
    struct event_source *source = &follower->source;
    struct run *run = &follower->run;
    end_run(source);
    run->number = number;
    run->descriptor = open(run_folder(&run->arena, follower->following->folder, number), O_PATH | O_CLOEXEC);
    if (run->descriptor < 0)
        return problem_set(problem, "the trace in '%s' has gone", follower->following->folder);
    run->folder = arena_printf(&run->arena, "/proc/self/fd/%d/.", run->descriptor);
    int64_t time;
    int64_t deadline = clock_now() + FIRST_FLUSH_PATIENCE;
    while (watermark_read(run->folder, &time) && !time && clock_now() < deadline)
        clock_sleep(POLL_PERIOD);
    struct event_source *trace = NULL;
    for (int attempt = 0; !trace && attempt < OPEN_ATTEMPTS; attempt++)
        trace = ctf_open(run->folder, problem);
    if (!trace)
        return false;
    copy_types(follower, trace);
    source->host = arena_text(&source->arena, trace->host, strlen(trace->host));
    source->release = arena_text(&source->arena, trace->release, strlen(trace->release));
    source->start = source->start ? source->start : trace->start;
    source->clock_offset = trace->clock_offset;
    source->target = trace->target;
    source->is_target_only = trace->is_target_only;
    events_close(trace);
    return true;
}

/* The name is channel0_CPU, or in a stream of several files channel0_CPU_NUMBER. `file` is as a cursor's. */
static bool is_stream(const char *name, uint64_t *cpu, uint64_t *file)
{
    static const char PREFIX[] = "channel0_";
    char *end;
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    *cpu = strtoull(name + strlen(PREFIX), &end, 10);
    *file = *end == '_' ? strtoull(end + 1, NULL, 10) + 1 : 0;
    return true;
}

/* A CPU's stream appears with its first event. Its oldest files may have been removed. */
static void find_streams(struct run *run)
{
    vector_each(cursor, &run->cursors) {
        (*cursor)->is_dry = false;
        (*cursor)->next_file = UINT64_MAX;
    }
    DIR *folder = opendir(run->folder);
    uint64_t cpu, file;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!is_stream(entry->d_name, &cpu, &file))
            continue;
        struct cursor *cursor = number_map_find(&run->by_cpu, cpu);
        if (!cursor) {
            cursor = number_map_obtain(&run->arena, &run->by_cpu, cpu, sizeof *cursor);
            *cursor = (struct cursor){.tail.descriptor = -1, .cpu = cpu, .next_file = UINT64_MAX};
            vector_push(&run->arena, &run->cursors, cursor);
        }
        if ((file > cursor->file || cursor->tail.descriptor < 0) && file < cursor->next_file)
            cursor->next_file = file;
    }
    if (folder)
        closedir(folder);
}

static int open_next_file(const struct run *run, const struct cursor *cursor)
{
    char *name = cursor->next_file
                     ? arena_printf(NULL, "channel0_%" PRIu64 "_%" PRIu64, cursor->cpu, cursor->next_file - 1)
                     : arena_printf(NULL, "channel0_%" PRIu64, cursor->cpu);
    int descriptor = openat(run->descriptor, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    free(name);
    return descriptor;
}

/* A file is complete once the next one exists, so it is read to its end after that is open. */
static bool read_on(const struct run *run, struct cursor *cursor)
{
    while (!tail_read(&cursor->tail)) {
        int next = cursor->next_file == UINT64_MAX ? -1 : open_next_file(run, cursor);
        if (next < 0)
            return false;
        if (tail_read(&cursor->tail)) {
            close(next);
            break;
        }
        struct packet_head head = cursor->tail.head;
        tail_close(&cursor->tail);
        cursor->tail = (struct tail){.descriptor = next, .head = head};
        cursor->file = cursor->next_file;
        cursor->next_file = cursor->file ? cursor->file + 1 : UINT64_MAX;
    }
    return true;
}

/* The time of its next event. False if it has none for now. */
static bool peek(struct follower *follower, struct cursor *cursor, struct sink *sink, int64_t *time)
{
    struct tail *tail = &cursor->tail;
    if (!cursor->is_dry && cursor->at + EVENT_HEAD_BYTES > tail->events.length) {
        cursor->at = 0;
        cursor->is_dry = !read_on(&follower->run, cursor) || tail->events.length < EVENT_HEAD_BYTES;
        if (tail->head.events_discarded > cursor->lost && sink->loss)
            sink->loss(sink, tail->head.events_discarded - cursor->lost);
        cursor->lost = tail->head.events_discarded;
    }
    if (cursor->is_dry)
        return false;
    uint64_t monotonic;
    memcpy(&monotonic, tail->events.bytes + cursor->at + sizeof(uint16_t), sizeof monotonic);
    *time = (int64_t)(monotonic + (uint64_t)follower->source.clock_offset);
    return true;
}

/* Passes over those that follow a field, which has their length. False if they do not fit in the packet. */
static bool skip_sequences(const struct stored_type *stored, size_t field, uint64_t length,
                           struct cursor *cursor)
{
    vector_each(sequence, &stored->sequences) {
        if (sequence->place != field + 1)
            continue;
        if (length > (cursor->tail.events.length - cursor->at) / sequence->element.size)
            return false;
        cursor->at += length * sequence->element.size;
    }
    return true;
}

/* NULL if it is damaged. */
static const struct event_type *decode(struct run *run, struct cursor *cursor)
{
    const struct buffer *events = &cursor->tail.events;
    uint16_t id;
    memcpy(&id, events->bytes + cursor->at, sizeof id);
    cursor->at += EVENT_HEAD_BYTES;
    const struct stored_type *stored = number_map_find(&run->types, id);
    const struct event_type *type = stored ? stored->type : NULL;
    for (size_t i = 0; type && i < type->fields.count; i++) {
        const struct field *field = &type->fields.items[i];
        const char *next = events->bytes + cursor->at;
        size_t left = events->length - cursor->at;
        size_t size = field->kind == FIELD_STRING ? strnlen(next, left) + 1 : field->size;
        if (!size || size > left || (field->kind != FIELD_STRING && size > sizeof(uint64_t)))
            return NULL;
        cursor->at += size;
        if (field->kind == FIELD_STRING) {
            run->values[i] = (struct field_value){(int64_t)size - 1, next};
            continue;
        }
        uint64_t value = 0;
        uint64_t sign = field->kind == FIELD_SIGNED ? UINT64_C(1) << (8 * size - 1) : 0;
        memcpy(&value, next, size);
        run->values[i] = (struct field_value){(int64_t)((value ^ sign) - sign), NULL};
        if (!skip_sequences(stored, i, value, cursor))
            return NULL;
    }
    return type;
}

static bool play_until(struct follower *follower, int64_t horizon, struct sink *sink, struct problem *problem)
{
    struct run *run = &follower->run;
    find_streams(run);
    while (follower->goes_on) {
        struct cursor *first = NULL;
        int64_t earliest = horizon;
        vector_each(cursor, &run->cursors) {
            int64_t time;
            if (peek(follower, *cursor, sink, &time) && time <= earliest) {
                first = *cursor;
                earliest = time;
            }
        }
        if (!first)
            break;
        const struct event_type *type = decode(run, first);
        if (!type)
            return problem_set(problem, "the trace in '%s' is damaged: it cannot be decoded",
                               follower->following->folder);
        follower->time = earliest > follower->time ? earliest : follower->time;
        follower->goes_on = sink->event(
            sink, &(struct event){type, follower->time, first->tail.head.cpu_id % MAX_CPUS, run->values});
    }
    return true;
}

/* 0 if there is none. After a rotation, it has the number of the one that was archived. */
static unsigned next_run(struct follower *follower)
{
    struct run *run = &follower->run;
    const char *root = follower->following->folder;
    await_rotation(&run->arena, root);
    struct run_numbers runs = find_runs(&run->arena, root);
    unsigned next = run->number + file_is_same(run->folder, run_folder(&run->arena, root, run->number));
    if (next > runs.last)
        return 0;
    while (next < runs.last && access(run_folder(&run->arena, root, next), F_OK) != 0)
        next++;
    return next;
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct follower *follower = (struct follower *)source;
    const struct following *following = follower->following;
    while (follower->goes_on) {
        int64_t horizon;
        bool is_growing = watermark_read(follower->run.folder, &horizon);
        if (!play_until(follower, is_growing ? horizon : INT64_MAX, sink, problem))
            return false;
        source->progress = horizon > follower->time ? horizon : follower->time;
        follower->goes_on = follower->goes_on && (!sink->tick || sink->tick(sink));
        if (is_growing || !follower->goes_on) {
            clock_sleep(POLL_PERIOD);
            continue;
        }
        unsigned next = next_run(follower);
        if (!next && following->is_restarted && following->is_restarted(following))
            next = next_run(follower);
        if (!next)
            break;
        if (!begin_run(follower, next, problem))
            return false;
    }
    return true;
}

struct event_source *follower_open(const struct following *following, struct problem *problem)
{
    struct follower *follower = (struct follower *)events_create(sizeof *follower);
    struct event_source *source = &follower->source;
    source->play = play;
    source->release_resources = end_run;
    follower->following = following;
    follower->goes_on = true;
    await_rotation(&source->arena, following->folder);
    struct run_numbers runs = find_runs(&source->arena, following->folder);
    if (begin_run(follower, following->reads_earlier_runs ? runs.first : runs.last, problem))
        return source;
    events_close(source);
    return NULL;
}
