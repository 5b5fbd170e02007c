/* The flame graph: flame.html, with the profile as JSON and then flame.js, which draws it. */
#include <inttypes.h>
#include <string.h>

#include "support/system/embedded.h"
#include "support/system/file.h"
#include "tools/profile/write.h"

enum {
    DATA_VERSION = 1
};

/* With no '<' in it, nothing can end the element that holds the JSON. */
static void add_string(struct buffer *out, const char *before, const char *text)
{
    buffer_printf(out, "%s\"", before);
    while (*text) {
        size_t plain = strcspn(text, "\"\\<");
        buffer_append(out, text, plain);
        text += plain;
        if (*text)
            buffer_printf(out, "\\u%04x", *text++);
    }
    buffer_add_text(out, "\"");
}

static void add_stacks(const struct profile *profile, struct buffer *out)
{
    const call_path *last = &(call_path){0};
    vector_each(stack, &profile->stacks.list) {
        const call_path *frames = &(*stack)->frames;
        size_t shared = 0;
        while (shared < last->count && shared < frames->count && last->items[shared] == frames->items[shared])
            shared++;
        buffer_printf(out, "%s[%" PRIu64 ",%zu", last->count ? ",\n" : "", (*stack)->samples, shared);
        for (size_t i = shared; i < frames->count; i++)
            buffer_printf(out, ",%zu", frames->items[i]->number);
        buffer_add_text(out, "]");
        last = frames;
    }
}

/* flame.js describes its shape. */
static void add_data(const struct profile *profile, struct buffer *out)
{
    static const char *const UNITS[] = {"sample", "microsecond", "byte"};
    buffer_printf(out, "{\"version\":%d,\"decimals\":%d", DATA_VERSION, profile->decimals);
    add_string(out, ",\"unit\":", UNITS[profile->measure]);
    add_string(out, ",\"title\":", profile->title);
    add_string(out, ",\"notes\":[", profile_summary(profile));
    for (enum shortfall kind = 0; kind < SHORT_KINDS; kind++)
        if (profile->shortfalls[kind])
            add_string(out, ",", profile_shortfall(profile, kind));
    buffer_add_text(out, "],\n\"places\":[");
    vector_each(place, &profile->places) {
        add_string(out, (*place)->number ? ",\n[" : "[", (*place)->name);
        add_string(out, ",", file_base_name((*place)->file));
        buffer_printf(out, ",%d]", (*place)->kind);
    }
    buffer_add_text(out, "],\n\"stacks\":[");
    add_stacks(profile, out);
    buffer_add_text(out, "]}");
}

/* HTML lets a page end without closing its body. */
void profile_write_flame_graph(const struct profile *profile, struct buffer *out)
{
    buffer_add_text(out, embedded_find("flame.html")->bytes);
    buffer_add_text(out, "<script type=\"application/json\" id=\"profile\">");
    add_data(profile, out);
    buffer_printf(out, "</script>\n<script type=\"module\">\n%s</script>\n",
                  embedded_find("flame.js")->bytes);
}
