/* The structures here mirror those of <lttng/ust-events.h>. They only ever grow at their ends. */
#include "runtime/programs/lttng/providers.h"

#include <string.h>

#include "runtime/programs/lttng/interface.h"
#include "runtime/programs/lttng/static_data.h"

#define TRACEPOINTS_SECTION "lttng_ust_tracepoints_ptrs"

enum {
    PROVIDER_VERSION = 3,
    LARGEST_STRUCTURE = 256,
    MOST_ITEMS = 1 << 16,
};

enum ust_kind {
    UST_INTEGER,
    UST_STRING,
    UST_FLOAT,
    UST_DYNAMIC,
    UST_ENUM,
    UST_ARRAY,
    UST_SEQUENCE,
};

/* The bits of the members that are named `flags` */
enum {
    INTEGER_IS_SIGNED = 1,
    INTEGER_IS_SWAPPED = 2,
    FIELD_IS_UNWRITTEN = 1,
    FIELD_IS_UNFILTERED = 2,
    ENTRY_FOLLOWS_LAST = 1,
};

struct ust_provider {
    uint32_t size;
    uint64_t name, events;
    uint32_t event_count, major, minor;
};

struct ust_event {
    uint32_t size;
    uint64_t name, provider, class, level, model;
};

struct ust_class {
    uint32_t size;
    uint64_t fields, field_count, callback, signature;
};

struct ust_field {
    uint32_t size;
    uint64_t name, type;
    uint8_t flags;
};

struct ust_integer {
    uint32_t kind, size, bits;
    uint16_t alignment;
    uint8_t flags;
    uint32_t base;
};

struct ust_enum {
    uint32_t kind, size;
    uint64_t description, integer;
};

struct ust_enum_description {
    uint32_t size;
    uint64_t name, entries;
    uint32_t entry_count;
};

struct ust_enum_entry {
    uint32_t size;
    struct {
        uint64_t value;
        uint8_t is_signed;
    } first, last;
    uint64_t text;
    uint32_t flags;
};

struct ust_array {
    uint32_t kind, size;
    uint64_t element;
    uint32_t length, alignment, encoding;
};

struct ust_sequence {
    uint32_t kind, size;
    uint64_t length_name, element;
    uint32_t alignment, encoding;
};

#define POINTER(data, address, type, member) static_pointer(data, (address) + offsetof(struct type, member))
#define TEXT(data, address, type, member) static_text(data, (address) + offsetof(struct type, member))

static uint64_t item_at(struct static_data *data, uint64_t array, uint64_t number)
{
    return static_pointer(data, array + number * sizeof(uint64_t));
}

static void read_integer(struct static_data *data, uint64_t type, struct provided_field *field)
{
    struct ust_integer integer;
    static_read(data, type, &integer, sizeof integer);
    data->has_failed |= integer.kind != UST_INTEGER;
    field->place.size = (uint8_t)(integer.bits / 8);
    field->place.is_signed = integer.flags & INTEGER_IS_SIGNED;
    field->place.is_swapped = integer.flags & INTEGER_IS_SWAPPED;
    field->base = integer.base;
}

static void read_labels(struct static_data *data, struct arena *arena, uint64_t address,
                        struct provided_field *field)
{
    struct ust_enum_description description;
    static_read(data, address, &description, sizeof description);
    uint64_t entries = POINTER(data, address, ust_enum_description, entries);
    for (uint32_t i = 0; i < description.entry_count && !data->has_failed; i++) {
        struct ust_enum_entry entry;
        uint64_t place = item_at(data, entries, i);
        static_read(data, place, &entry, sizeof entry);
        if (entry.flags & ENTRY_FOLLOWS_LAST)
            entry.first.value = entry.last.value =
                field->labels.count ? vector_last(&field->labels).last + 1 : 0;
        vector_push(arena, &field->labels,
                    (struct provided_label){TEXT(data, place, ust_enum_entry, text), entry.first.value,
                                            entry.last.value});
    }
}

/* `length_size` is that of the field before, which counts the elements of a sequence. */
static void read_type(struct static_data *data, struct arena *arena, uint64_t type, uint8_t length_size,
                      struct provided_field *field)
{
    uint32_t kind;
    static_read(data, type, &kind, sizeof kind);
    struct provided_place *place = &field->place;
    if (kind == UST_STRING || kind == UST_FLOAT) {
        place->kind = kind == UST_STRING ? PROVIDED_STRING : PROVIDED_FLOAT;
        place->size = kind == UST_STRING ? 1 : sizeof(double);
    } else if (kind == UST_ARRAY) {
        struct ust_array array;
        static_read(data, type, &array, sizeof array);
        read_integer(data, POINTER(data, type, ust_array, element), field);
        place->kind = array.encoding && place->size == 1 ? PROVIDED_TEXT : PROVIDED_ARRAY;
        field->length = array.length;
    } else if (kind == UST_SEQUENCE) {
        struct ust_sequence sequence;
        static_read(data, type, &sequence, sizeof sequence);
        read_integer(data, POINTER(data, type, ust_sequence, element), field);
        place->kind = sequence.encoding && place->size == 1 ? PROVIDED_TEXT : PROVIDED_ARRAY;
        place->length_size = length_size;
        data->has_failed |= !length_size;
    } else {
        read_integer(data, kind == UST_ENUM ? POINTER(data, type, ust_enum, integer) : type, field);
        if (kind == UST_ENUM)
            read_labels(data, arena, POINTER(data, type, ust_enum, description), field);
        /* The provider puts a single number in the machine's order. */
        place->kind = PROVIDED_INTEGER;
        place->is_swapped = false;
    }
}

/* A sequence's length is described as a field of its own, which has no word among the values. */
static void read_fields(struct static_data *data, struct arena *arena, uint64_t class,
                        struct provided_event *event)
{
    struct ust_class head;
    static_read(data, class, &head, sizeof head);
    uint64_t fields = POINTER(data, class, ust_class, fields);
    uint16_t word = 0;
    uint8_t length_size = 0;
    data->has_failed |= head.field_count > PROVIDED_MOST_FIELDS;
    for (uint64_t i = 0; i < head.field_count && !data->has_failed; i++) {
        struct ust_field described;
        uint64_t address = item_at(data, fields, i);
        static_read(data, address, &described, sizeof described);
        struct provided_field field = {.name = TEXT(data, address, ust_field, name),
                                       .place.word = word,
                                       .base = 10,
                                       .is_recorded = !(described.flags & FIELD_IS_UNWRITTEN)};
        read_type(data, arena, POINTER(data, address, ust_field, type), length_size, &field);
        data->has_failed |= !provided_field_is_sound(&field);
        length_size = described.flags & FIELD_IS_UNFILTERED ? field.place.size : 0;
        if (length_size)
            continue;
        word = (uint16_t)(word + 1 + provided_has_elements(field.place));
        vector_push(arena, &event->fields, field);
    }
}

/* A level and a model are each reached through a weak symbol, which may be missing. */
static void add_event(struct static_data *data, struct arena *arena, uint64_t address, const char *provider,
                      struct providers *found)
{
    data->has_failed = false;
    uint64_t class = POINTER(data, address, ust_event, class);
    uint64_t level = POINTER(data, address, ust_event, level);
    uint64_t model = POINTER(data, address, ust_event, model);
    int32_t number = DEFAULT_LOG_LEVEL;
    if (level)
        static_read(data, static_pointer(data, level), &number, sizeof number);
    struct provider_event read = {
        .event = {provider,
                  TEXT(data, address, ust_event, name),
                  (uint32_t)number,
                  model ? static_text(data, model) : "",
                  {0}},
        .signature = TEXT(data, class, ust_class, signature),
        .callback = POINTER(data, class, ust_class, callback),
        .provider = found->descriptions.count - 1,
    };
    read_fields(data, arena, class, &read.event);
    if (data->has_failed || !read.callback || found->events.count == LTTNG_MOST_EVENTS ||
        read.provider >= LTTNG_MOST_EVENTS)
        vector_push(arena, &found->unreadable, arena_printf(arena, "%s:%s", provider, read.event.name));
    else
        vector_push(arena, &found->events, read);
}

/* A stripped program has no name for a description, but each of its events points back to it. */
static void try_provider(struct static_data *data, struct arena *arena, uint64_t address, uint32_t count,
                         struct providers *found)
{
    data->has_failed = false;
    const char *name = TEXT(data, address, ust_provider, name);
    uint64_t events = POINTER(data, address, ust_provider, events);
    for (uint32_t i = 0; i < count; i++)
        if (data->has_failed || POINTER(data, item_at(data, events, i), ust_event, provider) != address)
            return;
    vector_push(arena, &found->descriptions, address);
    for (uint32_t i = 0; i < count; i++)
        add_event(data, arena, item_at(data, events, i), name, found);
}

/* A static program names no function. */
bool providers_may_be_in(const struct elf_file *file)
{
    static const char *const FUNCTIONS[] = {"lttng_ust_probe_register",
                                            "lttng_ust_tracepoint_provider_register"};
    uint64_t size = 0;
    size_t available;
    const uint8_t *names = elf_file_bytes_at(file, elf_file_section(file, ".dynstr", &size), &available);
    for (size_t i = 0; names && size <= available && i < COUNT_OF(FUNCTIONS); i++)
        if (memmem(names, size, FUNCTIONS[i], strlen(FUNCTIONS[i]) + 1))
            return true;
    return elf_file_section(file, TRACEPOINTS_SECTION, NULL);
}

struct providers providers_read(struct elf_file *file)
{
    struct providers found = {0};
    if (!providers_may_be_in(file))
        return found;
    struct arena scratch = {0};
    struct static_data data = static_data_open(&scratch, file);
    vector_each(segment, &file->segments) {
        struct ust_provider head;
        for (uint64_t at = -segment->p_vaddr % sizeof(uint64_t);
             segment->p_type == PT_LOAD && at + sizeof head <= segment->p_filesz; at += sizeof(uint64_t)) {
            memcpy(&head, file->bytes + segment->p_offset + at, sizeof head);
            if (head.major == PROVIDER_VERSION && head.size >= sizeof head &&
                head.size <= LARGEST_STRUCTURE && head.event_count && head.event_count <= MOST_ITEMS)
                try_provider(&data, &file->arena, segment->p_vaddr + at, head.event_count, &found);
        }
    }
    arena_free(&scratch);
    return found;
}

tracepoint_site_list tracepoint_sites_read(struct elf_file *file)
{
    tracepoint_site_list sites = {0};
    uint64_t size = 0;
    uint64_t start = elf_file_section(file, TRACEPOINTS_SECTION, &size);
    if (!start || size > file->size)
        return sites;
    struct arena scratch = {0};
    struct static_data data = static_data_open(&scratch, file);
    for (uint64_t pointer = start; pointer < start + size; pointer += sizeof pointer) {
        data.has_failed = false;
        uint64_t object = static_pointer(&data, pointer);
        const char *provider = TEXT(&data, object, ust_tracepoint, provider);
        const char *name = TEXT(&data, object, ust_tracepoint, name);
        const char *signature = TEXT(&data, object, ust_tracepoint, signature);
        if (object && !data.has_failed)
            vector_push(&file->arena, &sites,
                        (struct tracepoint_site){arena_printf(&file->arena, "%s:%s", provider, name),
                                                 signature, pointer});
    }
    arena_free(&scratch);
    return sites;
}
