/* libFuzzer's entry to the reader of RTT captures, with the printer and the Perfetto writer as its sinks.
 *
 * An input is the files below. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "testsuite/fuzz/files.h"
#include "trace/perfetto/writer.h"
#include "trace/rtt/reader.h"
#include "trace/stored/reader.h"

static const char *const FILES[] = {"tsdl", "syscalls.h", "channel_meta0", "channel_event0",
                                    "channel_event1"};

struct checker {
    struct sink sink;
    struct sink *next;
    int64_t time;
};

static bool check_event(struct sink *sink, const struct event *event)
{
    struct checker *checker = (struct checker *)sink;
    REQUIRE(event->time >= checker->time && event->cpu < MAX_CPUS);
    checker->time = event->time;
    for (size_t i = 0; i < event->type->fields.count; i++)
        if (event->type->fields.items[i].kind == FIELD_STRING)
            REQUIRE(strlen(event->values[i].text) == (size_t)event->values[i].number);
    return checker->next->event(checker->next, event);
}

static void convert(struct event_source *source)
{
    struct problem problem = {0};
    int nowhere = open("/dev/null", O_WRONLY);
    struct checker checker = {{.event = check_event}, perfetto_open(source, nowhere), source->start};
    bool is_whole = source->play(source, &checker.sink, &problem);
    REQUIRE(is_whole || *problem.text);
    REQUIRE(perfetto_close(checker.next) == 0);
    close(nowhere);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *folder = fuzz_folder();
    struct fuzz_input input = {data, size};
    struct arena arena = {0};
    const char *paths[COUNT_OF(FILES)];
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        paths[i] = fuzz_take_file(&arena, &input, FILES[i]);

    struct trace_location location = {.path = folder, .metadata = paths[0], .syscalls = paths[1]};
    struct problem problem = {0};
    struct event_source *source = rtt_open(&location, &problem);
    REQUIRE(source || *problem.text);
    if (source) {
        convert(source);
        events_close(source);
    }
    if (source && rtt_is_capture(folder))
        stored_view(&location, &problem);
    fuzz_empty_folder();
    arena_free(&arena);
    return 0;
}
