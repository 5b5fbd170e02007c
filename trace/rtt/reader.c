/* All channels share one clock, which wraps, and which starts again with each new trace. Either ends a lap. A
 * channel whose time goes back waits until the others have finished the lap too, so a quiet channel stays in
 * step with the busy ones. */
#include "trace/rtt/reader.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/buffer.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "trace/rtt/channel.h"
#include "trace/rtt/phoenix.h"

/* At equal times, a thread's name comes before its events. */
static const char *const PREFIXES[] = {"channel_meta", "channel_event"};

struct lane {
    struct rtt_channel channel;
    uint32_t core;
    bool is_in_next_lap;
};

struct reader {
    struct event_source source;
    struct rtt_format format;
    text_list syscalls;
    VECTOR(struct lane *) lanes;
    uint64_t lap_start, now; /* in ticks; the second is within the lap */
    struct buffer texts;
};

/* Adds the cores that have a file with this prefix, in order. */
static void find_cores(struct arena *arena, const char *folder, const char *prefix, text_list *numbers)
{
    DIR *stream = opendir(folder);
    for (const struct dirent *entry; stream && (entry = readdir(stream));) {
        const char *digits =
            strncmp(entry->d_name, prefix, strlen(prefix)) == 0 ? entry->d_name + strlen(prefix) : "";
        if (*digits && !digits[strspn(digits, "0123456789")] && strtoull(digits, NULL, 10) < MAX_CPUS)
            vector_push(arena, numbers, arena_text(arena, digits, strlen(digits)));
    }
    if (stream)
        closedir(stream);
    text_list_sort(numbers);
}

bool rtt_is_capture(const char *folder)
{
    struct arena arena = {0};
    text_list numbers = {0};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        find_cores(&arena, folder, PREFIXES[i], &numbers);
    arena_free(&arena);
    return numbers.count;
}

static bool is_system_call(const struct event_type *type)
{
    return strncmp(type->name, "syscall_", strlen("syscall_")) == 0 &&
           event_type_field(type, "n") != NO_FIELD;
}

static void add_type(struct reader *reader, const struct record_format *record)
{
    struct arena *arena = &reader->source.arena;
    struct event_type *type = events_add_type(&reader->source, record->name, DOMAIN_BOARD);
    vector_each(slot, &record->slots) {
        enum field_kind number = slot->is_signed ? FIELD_SIGNED : FIELD_UNSIGNED;
        if (slot->form != SLOT_OPAQUE)
            vector_push(arena, &type->fields,
                        (struct field){slot->name, slot->form == SLOT_INTEGER ? number : FIELD_STRING,
                                       (uint8_t)slot->size, slot->is_hex, NULL});
    }
    if (is_system_call(type) && event_type_field(type, "name") == NO_FIELD)
        vector_push(arena, &type->fields, (struct field){.name = "name", .kind = FIELD_STRING});
}

static int64_t nanoseconds_of(const struct reader *reader, uint64_t ticks)
{
    __extension__ unsigned __int128 time = (unsigned __int128)ticks * SECOND / reader->format.tsdl.frequency;
    return time < INT64_MAX ? (int64_t)time : INT64_MAX;
}

/* A sixteenth of the clock's range, which is four and a half minutes. */
static uint64_t margin(const struct reader *reader)
{
    return reader->format.time_mask / 16;
}

static struct lane *earliest(const struct reader *reader, bool in_next_lap)
{
    struct lane *first = NULL;
    vector_each(item, &reader->lanes) {
        struct lane *lane = *item;
        if (lane->channel.has_record && lane->is_in_next_lap == in_next_lap &&
            (!first || lane->channel.record.time < first->channel.record.time))
            first = lane;
    }
    return first;
}

/* A new trace is put straight after the last. */
static struct lane *next_lane(struct reader *reader)
{
    struct lane *lane = earliest(reader, false);
    if (lane || !(lane = earliest(reader, true)))
        return lane;
    bool wraps = ((lane->channel.record.time - reader->now) & reader->format.time_mask) < margin(reader) &&
                 lane->channel.record.time < reader->now;
    reader->lap_start += (wraps ? reader->format.time_mask : reader->now) + 1;
    reader->now = 0;
    vector_each(other, &reader->lanes)
        (*other)->is_in_next_lap = false;
    return lane;
}

/* A step back of under a millisecond, well into a trace, is only two writers that raced. */
static bool starts_lap(const struct reader *reader, uint64_t before, uint64_t after)
{
    uint64_t second = reader->format.tsdl.frequency;
    return after < before && (before - after > second / 1000 || after < second);
}

static bool deliver(struct reader *reader, const struct lane *lane, struct sink *sink)
{
    const struct rtt_record *record = &lane->channel.record;
    const slot_list *slots = &reader->format.tsdl.records.items[record->index].slots;
    struct field_value values[MAX_SLOTS + 1];
    struct event event = {reader->source.types.items[record->index],
                          nanoseconds_of(reader, reader->lap_start + reader->now), lane->core, values};
    reader->texts.length = 0;
    char *texts =
        buffer_extend(&reader->texts, record->size + slots->count + sizeof "syscall_18446744073709551615");
    size_t count = 0;
    for (size_t i = 0; i < slots->count; i++) {
        if (slots->items[i].form == SLOT_OPAQUE)
            continue;
        values[count] = record->values[i];
        if (slots->items[i].form != SLOT_INTEGER) {
            values[count].text = memcpy(texts, values[count].text, (size_t)values[count].number);
            texts += values[count].number + 1;
        }
        count++;
    }
    if (count < event.type->fields.count) {
        uint64_t number = (uint64_t)event_number(&event, event_type_field(event.type, "n"));
        if (number >= reader->syscalls.count)
            sprintf(texts, "syscall_%" PRIu64, number);
        const char *name = number < reader->syscalls.count ? reader->syscalls.items[number] : texts;
        values[count] = (struct field_value){(int64_t)strlen(name), name};
    }
    return sink->event(sink, &event);
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct reader *reader = (struct reader *)source;
    for (struct lane *lane; (lane = next_lane(reader));) {
        uint64_t time = lane->channel.record.time;
        reader->now = time > reader->now ? time : reader->now;
        if (!deliver(reader, lane, sink))
            break;
        if (!rtt_channel_advance(&lane->channel, problem))
            return false;
        lane->is_in_next_lap = starts_lap(reader, time, lane->channel.record.time);
        if (!lane->channel.has_record && lane->channel.start < lane->channel.end)
            report_note("'%s' ends inside a record, whose %zu bytes are left out", lane->channel.path,
                        lane->channel.end - lane->channel.start);
    }
    return true;
}

static void release(struct event_source *source)
{
    struct reader *reader = (struct reader *)source;
    vector_each(lane, &reader->lanes)
        rtt_channel_close(&(*lane)->channel);
    buffer_free(&reader->texts);
}

static bool open_lanes(struct reader *reader, const char *folder, struct problem *problem)
{
    struct arena *arena = &reader->source.arena;
    bool is_about_to_wrap = false;
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++) {
        text_list numbers = {0};
        find_cores(arena, folder, PREFIXES[i], &numbers);
        vector_each(number, &numbers) {
            struct lane *lane = arena_new(arena, struct lane);
            struct rtt_channel *channel = &lane->channel;
            lane->core = (uint32_t)strtoul(*number, NULL, 10);
            vector_push(arena, &reader->lanes, lane);
            if (!rtt_channel_open(channel, &reader->format,
                                  arena_printf(arena, "%s/%s%s", folder, PREFIXES[i], *number), problem))
                return false;
            if (channel->offset)
                report_note("'%s' begins inside a record, whose %" PRIu64 " bytes are left out",
                            channel->path, channel->offset);
            is_about_to_wrap |=
                channel->has_record && reader->format.time_mask - channel->record.time < margin(reader);
        }
    }
    vector_each(lane, &reader->lanes)
        (*lane)->is_in_next_lap = is_about_to_wrap && (*lane)->channel.record.time < margin(reader);
    return true;
}

struct event_source *rtt_open(const struct trace_location *location, struct problem *problem)
{
    struct reader *reader = (struct reader *)events_create(sizeof *reader);
    struct event_source *source = &reader->source;
    source->play = play;
    source->release_resources = release;
    if (!phoenix_records(&source->arena, location->metadata, &reader->format.tsdl, problem) ||
        !rtt_format_prepare(&source->arena, &reader->format, location->metadata, problem) ||
        !phoenix_syscalls(&source->arena, location->syscalls, &reader->syscalls, problem) ||
        !open_lanes(reader, location->path, problem)) {
        events_close(source);
        return NULL;
    }
    vector_each(record, &reader->format.tsdl.records)
        add_type(reader, record);
    const struct lane *first = earliest(reader, false);
    source->start = first ? nanoseconds_of(reader, first->channel.record.time) : 0;
    return source;
}
