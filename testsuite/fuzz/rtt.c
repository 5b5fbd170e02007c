/* libFuzzer's entry to the reader of RTT captures, with the printer and the Perfetto writer as its sinks.
 *
 * An input is the files below, with SEPARATOR between them. An empty one is left out. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "testsuite/fuzz/fuzz.h"
#include "trace/perfetto/writer.h"
#include "trace/rtt/reader.h"
#include "trace/stored/reader.h"

static const char SEPARATOR[] = "\n=====\n";
static const char *const FILES[] = {"tsdl", "syscalls.h", "channel_meta0", "channel_event0",
                                    "channel_event1"};

static char folder[] = "/tmp/tscript-fuzz-XXXXXX";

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

/* Returns the file's path, or NULL if it is left out. */
static const char *take_file(struct arena *arena, const char *name, const uint8_t **data, size_t *size)
{
    const uint8_t *end = memmem(*data, *size, SEPARATOR, strlen(SEPARATOR));
    size_t length = end ? (size_t)(end - *data) : *size;
    const char *path = length ? arena_printf(arena, "%s/%s", folder, name) : NULL;
    if (path) {
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
        REQUIRE(file_write_descriptor(file, *data, length) && close(file) == 0);
    }
    length += end ? strlen(SEPARATOR) : 0;
    *data += length;
    *size -= length;
    return path;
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

static void remove_folder(void)
{
    rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (strstr(folder, "XXXXXX"))
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    struct arena arena = {0};
    const char *paths[COUNT_OF(FILES)];
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        paths[i] = take_file(&arena, FILES[i], &data, &size);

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
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        REQUIRE(!paths[i] || unlink(paths[i]) == 0);
    arena_free(&arena);
    return 0;
}
