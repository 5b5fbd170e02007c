#include "trace/rtt/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"

enum {
    MAX_STRING_BYTES = 1024,
    SEARCH_BYTES = 1024,
    READ_BYTES = 1 << 16,
    NOISE_BITS = 9, /* what a byte costs that belongs to no record */
};

enum outcome {
    DECODED,
    CUT_SHORT,
    NO_RECORD,
};

static size_t most_bytes(const slot_list *slots)
{
    size_t size = 0;
    vector_each(slot, slots)
        size += slot->form == SLOT_STRING ? MAX_STRING_BYTES : slot->size;
    return size;
}

static bool find_number(const slot_list *slots, const char *name, size_t *index)
{
    for (*index = 0; *index < slots->count; ++*index)
        if (slots->items[*index].form == SLOT_INTEGER && strcmp(slots->items[*index].name, name) == 0)
            return true;
    return false;
}

bool rtt_format_prepare(struct arena *arena, struct rtt_format *format, const char *name,
                        struct problem *problem)
{
    const struct tsdl *tsdl = &format->tsdl;
    if (!find_number(&tsdl->header, "timestamp", &format->time_slot) ||
        !find_number(&tsdl->header, "id", &format->id_slot))
        return problem_set(problem,
                           "%s: the stream's event.header must have the integers 'timestamp' and 'id'", name);
    format->time_mask = UINT64_MAX >> (64 - 8 * tsdl->header.items[format->time_slot].size);
    for (size_t i = 0; i < tsdl->records.count; i++) {
        size_t size = most_bytes(&tsdl->header) + most_bytes(&tsdl->records.items[i].slots);
        format->largest = size > format->largest ? size : format->largest;
        *(size_t *)number_map_obtain(arena, &format->by_id, tsdl->records.items[i].id, sizeof i) = i;
    }
    return true;
}

static int64_t integer_at(const struct rtt_format *format, const struct slot *slot, const char *bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < slot->size; i++)
        value = value << 8 | (uint8_t)bytes[format->tsdl.is_big_endian ? i : slot->size - 1 - i];
    size_t unused = (64 - 8 * slot->size) % 64;
    return slot->is_signed ? (int64_t)(value << unused) >> unused : (int64_t)value;
}

static enum outcome decode_slots(const struct rtt_format *format, const slot_list *slots, const char *bytes,
                                 size_t available, struct rtt_record *record)
{
    for (size_t i = 0; i < slots->count; i++) {
        const struct slot *slot = &slots->items[i];
        const char *here = bytes + record->size;
        size_t left = available - record->size;
        size_t size = slot->form == SLOT_STRING ? strnlen(here, left) + 1 : slot->size;
        if (slot->form == SLOT_STRING && size > MAX_STRING_BYTES)
            return NO_RECORD;
        if (size > left)
            return CUT_SHORT;
        record->values[i] = slot->form == SLOT_INTEGER
                                ? (struct field_value){integer_at(format, slot, here), NULL}
                                : (struct field_value){(int64_t)strnlen(here, size), here};
        record->size += size;
    }
    return DECODED;
}

static enum outcome decode(const struct rtt_format *format, const char *bytes, size_t available,
                           struct rtt_record *record)
{
    record->size = record->id = 0;
    enum outcome outcome = decode_slots(format, &format->tsdl.header, bytes, available, record);
    if (outcome != DECODED)
        return outcome;
    record->id = (uint64_t)record->values[format->id_slot].number;
    record->time = (uint64_t)record->values[format->time_slot].number & format->time_mask;
    const size_t *index = number_map_find(&format->by_id, record->id);
    if (!index)
        return NO_RECORD;
    record->index = *index;
    return decode_slots(format, &format->tsdl.records.items[*index].slots, bytes, available, record);
}

static int64_t bits_of(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* About the bits that it takes to describe a record's fields. Real ones hold small numbers, and names. */
static int64_t cost_of_fields(const slot_list *slots, const struct rtt_record *record)
{
    int64_t cost = 0;
    for (size_t i = 0; i < slots->count; i++) {
        const struct slot *slot = &slots->items[i];
        const struct field_value *value = &record->values[i];
        if (slot->form == SLOT_INTEGER) {
            cost += 3 + bits_of((uint64_t)value->number << (64 - 8 * slot->size) % 64 >>
                                (64 - 8 * slot->size) % 64);
            continue;
        }
        cost += 8 * (slot->form == SLOT_STRING ? value->number + 1 : (int64_t)slot->size);
        for (int64_t at = 0; slot->form != SLOT_OPAQUE && at < value->number; at++)
            cost += (uint8_t)value->text[at] < ' ' ? 24 : 0;
    }
    return cost;
}

/* Nothing marks where a record starts, and the middle of one can pass for another. So each possible start is
 * judged by how many bits it saves to read the first bytes as records from there. */
static int64_t saving_from(const struct rtt_channel *channel, size_t start)
{
    const struct rtt_format *format = channel->format;
    int64_t clock_bits = bits_of(format->time_mask);
    int64_t saving = 0;
    uint64_t previous = 0;
    struct rtt_record record;
    for (size_t at = start; at < SEARCH_BYTES + format->largest &&
                            decode(format, channel->bytes + at, channel->end - at, &record) == DECODED;
         at += record.size) {
        int64_t step = 2 * bits_of((record.time - previous) & format->time_mask);
        int64_t restart = clock_bits + 2 * bits_of(record.time) + (record.time < previous ? 16 : clock_bits);
        int64_t time_cost = at == start ? clock_bits : (step < restart ? step : restart);
        int64_t own = NOISE_BITS * (int64_t)record.size - time_cost - bits_of(format->tsdl.records.count) -
                      cost_of_fields(&format->tsdl.records.items[record.index].slots, &record);
        /* Rubbish after a name may be a pattern that repeats. */
        const char *bytes = channel->bytes + at;
        if (at + 2 * record.size <= channel->end && memcmp(bytes, bytes + record.size, record.size) == 0)
            own = -NOISE_BITS;
        /* Further in, one odd step must not count against all that came before it. */
        saving += at > start + format->largest && own < 0 ? 0 : own;
        previous = record.time;
    }
    return saving;
}

static size_t lookahead(const struct rtt_format *format)
{
    return SEARCH_BYTES + 2 * format->largest;
}

static bool fill(struct rtt_channel *channel, struct problem *problem)
{
    while (channel->descriptor >= 0 && channel->end - channel->start < lookahead(channel->format)) {
        memmove(channel->bytes, channel->bytes + channel->start, channel->end - channel->start);
        channel->end -= channel->start;
        channel->start = 0;
        ssize_t count =
            TEMP_FAILURE_RETRY(read(channel->descriptor, channel->bytes + channel->end, READ_BYTES));
        if (count < 0)
            return problem_set(problem, "cannot read '%s': %s", channel->path, strerror(errno));
        channel->end += (size_t)count;
        if (!count)
            file_close(&channel->descriptor);
    }
    return true;
}

bool rtt_channel_advance(struct rtt_channel *channel, struct problem *problem)
{
    channel->start += channel->record.size;
    channel->offset += channel->record.size;
    if (!fill(channel, problem))
        return false;
    enum outcome outcome = decode(channel->format, channel->bytes + channel->start,
                                  channel->end - channel->start, &channel->record);
    channel->has_record = outcome == DECODED;
    return outcome != NO_RECORD ||
           problem_set(problem,
                       "'%s' has no known record at byte %" PRIu64 ", where the id is 0x%02" PRIx64
                       ": it is damaged, or its kernel has other events; give that kernel's TSDL file with "
                       "--metadata",
                       channel->path, channel->offset, channel->record.id);
}

bool rtt_channel_open(struct rtt_channel *channel, const struct rtt_format *format, const char *path,
                      struct problem *problem)
{
    *channel = (struct rtt_channel){.format = format,
                                    .path = path,
                                    .bytes = arena_alloc(NULL, lookahead(format) + READ_BYTES),
                                    .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (channel->descriptor < 0)
        return problem_set(problem, "cannot read '%s': %s", path, strerror(errno));
    if (!fill(channel, problem))
        return false;
    /* A short file may be no more than a piece of one record. */
    int64_t best = channel->end < format->largest ? 0 : saving_from(channel, 0);
    channel->start = channel->end < format->largest ? channel->end : 0;
    for (size_t start = 0; start < format->largest && start < channel->end; start++) {
        int64_t saving = saving_from(channel, start);
        if (saving > best) {
            best = saving;
            channel->start = start;
        }
    }
    channel->offset = channel->start;
    return rtt_channel_advance(channel, problem);
}

void rtt_channel_close(struct rtt_channel *channel)
{
    file_close(&channel->descriptor);
    free(channel->bytes);
}
