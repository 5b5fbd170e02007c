/* The text of `perf script`.
 *
 * A sample starts with a heading, "THREAD PID [CPU] SECONDS: PERIOD EVENT:", of which the CPU and the period
 * may be absent. Its frames follow from the innermost on, each as "ADDRESS FUNCTION+OFFSET (FILE)" after a
 * tab. Without call chains, the only frame is in the heading's line. */
#include <stdlib.h>
#include <string.h>

#include "tools/profile/readers/import.h"

enum {
    MOST_EVENTS = 256
};

struct heading {
    const char *thread, *event, *rest;
    size_t thread_length, event_length;
};

static const char *word_before(const char *line, const char *word, const char **end)
{
    while (word > line && word[-1] == ' ')
        word--;
    for (*end = word; word > line && word[-1] != ' ';)
        word--;
    return word;
}

static bool is_time(const char *word)
{
    const char *point = word + strspn(word, DIGITS);
    return point > word && *point == '.' && point[1 + strspn(point + 1, DIGITS)] == ':';
}

/* A thread's name can have spaces and numbers in it, so this goes by the time. */
static bool read_heading(const char *line, struct heading *heading)
{
    const char *time = line = after_blanks(line);
    while (*time && !is_time(time))
        time = after_blanks(time + strcspn(time, " \t"));
    const char *end;
    const char *process = word_before(line, time, &end);
    if (*process == '[')
        process = word_before(line, process, &end);
    if (!*time || process == end || process + strspn(process, DIGITS "/-") != end)
        return false;
    word_before(line, process, &end);
    const char *event = after_blanks(strchr(time, ':') + 1);
    if (event[strspn(event, DIGITS)] == ' ')
        event = after_blanks(event + strspn(event, DIGITS));
    size_t length = strcspn(event, " \t");
    if (!length || event[length - 1] != ':')
        return false;
    *heading = (struct heading){line, event, event + length, (size_t)(end - line), length - 1};
    return true;
}

bool perf_script_is_line(const char *line)
{
    return *line != '#' && read_heading(line, &(struct heading){0});
}

bool perf_script_is_frame(const char *line)
{
    enum {
        ADDRESS_WIDTH = 16
    };
    return *line == '\t' && strspn(line + 1, DIGITS "abcdef ") >= ADDRESS_WIDTH &&
           line[ADDRESS_WIDTH] != ' ' && (!line[ADDRESS_WIDTH + 1] || line[ADDRESS_WIDTH + 1] == ' ');
}

/* A C++ name can end in brackets too, and a file's in "(deleted)". */
static const char *last_bracket(const char *text)
{
    const char *next = text + strlen(text);
    int depth = 0;
    do {
        if (next-- == text)
            return NULL;
        depth += (*next == ')') - (*next == '(');
    } while (depth > 0);
    return !depth && *next == '(' && next > text && next[-1] == ' ' ? next : NULL;
}

/* NULL if this is no frame. */
static const struct place *read_frame(struct profile *profile, const char *text)
{
    char *name;
    uint64_t address = strtoull(text, &name, 16);
    const char *bracket = name > text && *name == ' ' ? last_bracket(name) : NULL;
    if (!bracket || bracket < name + 2)
        return NULL;
    char *function = arena_text(NULL, name + 1, (size_t)(bracket - name - 2));
    char *file = arena_text(NULL, bracket + 1, strlen(bracket) - 2);
    char *offset = strrchr(function, '+');
    if (offset && strncmp(offset, "+0x", strlen("+0x")) == 0)
        *offset = '\0';
    bool has_no_file = strcmp(file, "[unknown]") == 0 || strcmp(file, "inlined") == 0 ||
                       strcmp(file, "[kernel.kallsyms]") == 0;
    const struct place *place = profile_place(profile, address > INT64_MAX ? PLACE_KERNEL : PLACE_USER,
                                              function, has_no_file ? "" : file);
    free(function);
    free(file);
    return place;
}

static bool is_of(const struct heading *heading, const char *event)
{
    return strlen(event) == heading->event_length &&
           strncmp(heading->event, event, heading->event_length) == 0;
}

static text_list find_events(const struct import *import)
{
    struct arena *arena = import->profile->arena;
    text_list events = {0};
    struct heading heading;
    vector_each(line, &import->lines) {
        if (**line == '#' || !read_heading(*line, &heading))
            continue;
        bool is_known = false;
        vector_each(event, &events)
            is_known |= is_of(&heading, *event);
        if (!is_known && events.count < MOST_EVENTS)
            vector_push(arena, &events, arena_text(arena, heading.event, heading.event_length));
    }
    return events;
}

/* `frames` run from the innermost on, and are turned round. */
static bool add_sample(struct import *import, size_t line, const struct heading *heading, call_path *frames)
{
    char *thread = arena_text(NULL, heading->thread, heading->thread_length);
    vector_push(import->profile->arena, frames,
                profile_place(import->profile, PLACE_LABEL, *thread ? thread : "[no name]", ""));
    free(thread);
    for (size_t low = 0, high = frames->count - 1; low < high; low++, high--) {
        const struct place *inner = frames->items[low];
        frames->items[low] = frames->items[high];
        frames->items[high] = inner;
    }
    return import_add(import, line, frames, 1);
}

bool perf_script_read(struct import *import)
{
    text_list events = find_events(import);
    const char *event;
    if (!import_choose_event(import, &events, &event))
        return false;
    const text_list *lines = &import->lines;
    call_path frames = {0};
    for (size_t i = 0; i < lines->count; i++) {
        struct heading heading;
        if (!*lines->items[i] || *lines->items[i] == '#')
            continue;
        if (!read_heading(lines->items[i], &heading)) {
            import_skip(import, i);
            continue;
        }
        size_t first = i;
        frames.count = 0;
        /* Indented lines that are no frames hold source lines or registers. */
        for (; i + 1 < lines->count && lines->items[i + 1] != after_blanks(lines->items[i + 1]) &&
               !perf_script_is_line(lines->items[i + 1]);
             i++) {
            const struct place *place = read_frame(import->profile, lines->items[i + 1]);
            if (place)
                vector_push(import->profile->arena, &frames, place);
        }
        const struct place *only = frames.count ? NULL : read_frame(import->profile, heading.rest);
        if (only)
            vector_push(import->profile->arena, &frames, only);
        if (is_of(&heading, event) && !add_sample(import, first, &heading, &frames))
            return false;
    }
    return true;
}
