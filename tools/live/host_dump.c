#include "tools/live/host_dump.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct collector {
    struct dump_writer writer;
    struct arena *arena;
    text_list answers;
};

static size_t field_count(enum dump_event event)
{
    size_t count = 0;
    while (state_dump_fields(event)[count].name)
        count++;
    return count;
}

static void collect(struct dump_writer *writer, enum dump_event event, const struct field_value *values)
{
    struct collector *collector = (struct collector *)writer;
    struct arena *arena = collector->arena;
    vector_push(arena, &collector->answers, arena_printf(arena, "%d", (int)event));
    for (size_t i = 0; i < field_count(event); i++)
        vector_push(arena, &collector->answers,
                    state_dump_fields(event)[i].kind == FIELD_STRING
                        ? arena_printf(arena, "%s", values[i].text)
                        : arena_printf(arena, "%" PRId64, values[i].number));
}

text_list state_dump_answer(struct arena *arena, const char *subject)
{
    struct collector collector = {.writer.emit = collect, .arena = arena};
    char *next;
    unsigned long wanted = strtoul(subject, &next, 10);
    for (enum dump_event event = 0; event < DUMP_EVENTS; event++)
        collector.writer.is_wanted[event] = wanted >> event & 1;
    while (*next == ' ')
        vector_push(arena, &collector.writer.roots, (pid_t)strtol(next + 1, &next, 10));
    vector_push(arena, &collector.answers, arena_printf(arena, "%d", getpid()));
    state_dump_write(&collector.writer);
    return collector.answers;
}

void state_dump_write_of(struct host *host, struct dump_writer *writer)
{
    if (!host) {
        state_dump_write(writer);
        return;
    }
    struct arena arena = {0};
    struct buffer subject = {0};
    unsigned wanted = 0;
    for (enum dump_event event = 0; event < DUMP_EVENTS; event++)
        wanted |= (unsigned)writer->is_wanted[event] << event;
    buffer_printf(&subject, "%u", wanted);
    vector_each(root, &writer->roots)
        buffer_printf(&subject, " %d", *root);
    text_list answers = host->ask(host, &arena, ASK_STATE_DUMP, buffer_finish(&subject, &arena));
    writer->author = answers.count ? (pid_t)strtol(answers.items[0], NULL, 10) : 0;
    for (size_t next = 1; next < answers.count;) {
        unsigned long event = strtoul(answers.items[next++], NULL, 10);
        if (event >= DUMP_EVENTS || field_count((enum dump_event)event) > answers.count - next)
            break;
        size_t count = field_count((enum dump_event)event);
        struct field_value *values = arena_array(&arena, struct field_value, count + 1);
        for (size_t i = 0; i < count; i++) {
            const char *text = answers.items[next++];
            values[i] = state_dump_fields((enum dump_event)event)[i].kind == FIELD_STRING
                            ? (struct field_value){(int64_t)strlen(text), text}
                            : (struct field_value){strtoll(text, NULL, 10), NULL};
        }
        if (writer->is_wanted[event])
            writer->emit(writer, (enum dump_event)event, values);
    }
    arena_free(&arena);
}
