#include "tools/record/output/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"

enum {
    MAX_NAME_BYTES = 128
};

enum setting_kind {
    SETTING_FLAG,
    SETTING_NUMBER,
    SETTING_PATH,
    SETTING_NAME,
    SETTING_NAMES,
};

struct setting {
    const char *words;
    enum setting_kind kind;
    size_t offset;
    uint64_t least, most;
};

#define AT(member) offsetof(struct output_settings, member)
/* clang-format off */
#define CHANNEL_SETTINGS(start, domain) \
    {start " name", SETTING_NAMES, AT(channels[domain].names), 0, 0}, \
    {start " disabled", SETTING_NAMES, AT(channels[domain].disabled), 0, 0}, \
    {start " buffer-size", SETTING_NUMBER, AT(channels[domain].buffer_size), 1, MOST_BUFFER_BYTES}, \
    {start " file-size", SETTING_NUMBER, AT(channels[domain].files.size), 1, MOST_FILE_BYTES}, \
    {start " file-count", SETTING_NUMBER, AT(channels[domain].files.count), 1, UINT32_MAX}
/* clang-format on */

static const struct setting SETTINGS[] = {
    {"snapshot mode", SETTING_FLAG, AT(flight.is_on), 0, 0},
    {"snapshot memory", SETTING_PATH, AT(flight.memory_folder), 0, 0},
    {"snapshot script", SETTING_PATH, AT(flight.script), 0, 0},
    {"snapshot min-interval", SETTING_NUMBER, AT(flight.min_interval), 1, MOST_MICROSECONDS},
    {"snapshot name", SETTING_NAME, AT(flight.name), 0, 0},
    {"snapshot max-size", SETTING_NUMBER, AT(flight.max_size), 1, MOST_FILE_BYTES},
    {"rotate size", SETTING_NUMBER, AT(rotation.size), LEAST_ROTATION_BYTES, MOST_FILE_BYTES},
    {"rotate timer", SETTING_NUMBER, AT(rotation.period), LEAST_ROTATION_MICROSECONDS, MOST_MICROSECONDS},
    CHANNEL_SETTINGS("channels kernel", DOMAIN_KERNEL),
    CHANNEL_SETTINGS("channels user", DOMAIN_USER),
    {"channels user drops", SETTING_FLAG, AT(channels[DOMAIN_USER].drops), 0, 0},
    {"channels user waits", SETTING_FLAG, AT(channels[DOMAIN_USER].waits), 0, 0},
    {"channels user longest-wait", SETTING_NUMBER, AT(channels[DOMAIN_USER].longest_wait), 1,
     MOST_MICROSECONDS},
};

bool output_check_name(const char *what, const char *name, struct problem *problem)
{
    size_t length = strlen(name);
    bool ok = length && length <= MAX_NAME_BYTES && !strchr(". ", *name) && name[length - 1] != ' ' &&
              !strchr(name, '/');
    for (size_t at = 0, step = 0; ok && at < length; at += step)
        ok = (step = printable_length(name + at, length - at)) != 0;
    return ok ||
           problem_set(
               problem,
               "a %s's name has 1 to %d printable bytes, no slash, no leading dot and no blank at either end",
               what, MAX_NAME_BYTES);
}

/* What follows the words, with any blanks between them. NULL if the line starts otherwise. */
static const char *after_words(const char *line, const char *words)
{
    for (;;) {
        size_t length = strcspn(words, " ");
        if (strcspn(line, " \t") != length || strncmp(line, words, length) != 0)
            return NULL;
        line += length + strspn(line + length, " \t");
        if (!words[length])
            return line;
        words += length + 1;
    }
}

static bool read_value(struct arena *arena, const struct setting *setting, const char *value, void *place)
{
    char *end;
    switch (setting->kind) {
    case SETTING_FLAG:
        *(bool *)place = true;
        return !*value;
    case SETTING_NUMBER:
        *(uint64_t *)place = strtoull(value, &end, 10);
        return isdigit((unsigned char)*value) && !*end && *(uint64_t *)place >= setting->least &&
               *(uint64_t *)place <= setting->most;
    case SETTING_PATH:
        *(const char **)place = value;
        return *value == '/';
    case SETTING_NAME:
        *(const char **)place = value;
        break;
    case SETTING_NAMES:
        text_list_add(arena, place, value);
        break;
    }
    return output_check_name("", value, &(struct problem){0});
}

bool output_settings_read(struct arena *arena, const char *line, struct output_settings *settings)
{
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + COUNT_OF(SETTINGS); setting++) {
        const char *value = after_words(line, setting->words);
        if (value)
            return read_value(arena, setting, value, (char *)settings + setting->offset);
    }
    return false;
}

void output_settings_write(struct arena *arena, const struct output_settings *settings, text_list *lines)
{
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + COUNT_OF(SETTINGS); setting++) {
        const void *place = (const char *)settings + setting->offset;
        switch (setting->kind) {
        case SETTING_FLAG:
            if (*(const bool *)place)
                vector_push(arena, lines, setting->words);
            break;
        case SETTING_NUMBER:
            if (*(const uint64_t *)place)
                vector_push(arena, lines,
                            arena_printf(arena, "%s %" PRIu64, setting->words, *(const uint64_t *)place));
            break;
        case SETTING_PATH:
        case SETTING_NAME:
            if (*(const char *const *)place)
                vector_push(arena, lines,
                            arena_printf(arena, "%s %s", setting->words, *(const char *const *)place));
            break;
        case SETTING_NAMES:
            vector_each(name, (const text_list *)place)
                vector_push(arena, lines, arena_printf(arena, "%s %s", setting->words, *name));
            break;
        }
    }
}
