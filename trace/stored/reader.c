#include "trace/stored/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "support/printable.h"
#include "support/system/clock.h"
#include "trace/ctf/reader.h"
#include "trace/ctf/view.h"
#include "trace/direct/reader.h"
#include "trace/direct/view.h"
#include "trace/relay/reader.h"
#include "trace/rtt/reader.h"

static bool suits_ctf(const struct trace_location *location, struct problem *problem)
{
    return (!location->metadata && !location->syscalls) ||
           problem_set(problem, "--metadata and --syscalls describe an RTT capture, and '%s' is none",
                       location->path);
}

struct event_source *stored_open(const struct trace_location *location, struct problem *problem)
{
    if (rtt_is_capture(location->path))
        return rtt_open(location, problem);
    if (!suits_ctf(location, problem))
        return NULL;
    if (relay_is_address(location->path))
        return relay_open(location->path, problem);
    struct event_source *own = direct_open(location->path, ctf_open);
    return own ? own : ctf_open(location->path, problem);
}

/* Lines in the form that babeltrace2 gives them. */
struct printer {
    struct sink sink;
    bool has_begun;
    int64_t previous;
};

static void print_text(const char *text)
{
    putchar('"');
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = printable_length(text, (size_t)(end - text));
        if (!length)
            printf("\\x%02x", (uint8_t)*text);
        else if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else
            fwrite_unlocked(text, 1, length, stdout);
        text += length ? length : 1;
    }
    putchar('"');
}

static bool print_event(struct sink *sink, const struct event *event)
{
    struct printer *printer = (struct printer *)sink;
    int64_t seconds = event->time / SECOND;
    int64_t delta = event->time - printer->previous;
    printf("[%02" PRId64 ":%02" PRId64 ":%02" PRId64 ".%09" PRId64 "] ", seconds / 3600, seconds / 60 % 60,
           seconds % 60, event->time % SECOND);
    if (printer->has_begun)
        printf("(+%" PRId64 ".%09" PRId64 ")", delta / SECOND, delta % SECOND);
    else
        fputs("(+?.????????"
              "?)",
              stdout);
    printf(" %s: { cpu = %" PRIu32 " }, {", event->type->name, event->cpu);
    for (size_t i = 0; i < event->type->fields.count; i++) {
        const struct field *field = &event->type->fields.items[i];
        printf("%s %s = ", i ? "," : "", field->name);
        if (field->kind == FIELD_STRING)
            print_text(event->values[i].text);
        else if (field->kind == FIELD_FLOAT)
            printf("%.17g", field_float(event->values[i]));
        else if (field->kind == FIELD_SIGNED)
            printf("%" PRId64, event->values[i].number);
        else
            printf(field->is_hex ? "0x%" PRIX64 : "%" PRIu64, (uint64_t)event->values[i].number);
    }
    puts(" }");
    printer->has_begun = true;
    printer->previous = event->time;
    return !ferror(stdout);
}

static bool view_capture(const struct trace_location *location, struct problem *problem)
{
    struct event_source *source = rtt_open(location, problem);
    if (!source)
        return false;
    bool ok = source->play(source, &(struct printer){.sink.event = print_event}.sink, problem);
    events_close(source);
    return ok;
}

static bool view_folder(const char *folder, struct problem *problem)
{
    struct arena arena = {0};
    struct trace_index index;
    bool ok = index_build(&arena, folder, &index) ? direct_view(&index, folder, ctf_view, problem)
                                                  : ctf_view(folder, 0, problem);
    arena_free(&arena);
    return ok;
}

bool stored_view(const struct trace_location *location, struct problem *problem)
{
    bool ok =
        rtt_is_capture(location->path)
            ? view_capture(location, problem)
            : suits_ctf(location, problem) &&
                  (relay_is_address(location->path) ? relay_view : view_folder)(location->path, problem);
    if (fflush(stdout) != 0 || ferror(stdout))
        return problem_set(problem, "cannot write the output: %s", strerror(errno));
    return ok;
}
