#include "abi/code_sites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char VERSION[] = "1";

static void put_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

static void put_number(struct buffer *out, uint64_t number)
{
    buffer_printf(out, "%" PRIx64, number);
    buffer_extend(out, 1);
}

struct bundle_bytes code_sites_encode(struct arena *arena, uint64_t checksum, const code_site_list *sites)
{
    struct buffer out = {0};
    put_text(&out, VERSION);
    put_number(&out, checksum);
    vector_each(site, sites) {
        put_number(&out, site->address);
        put_number(&out, site->turn);
        put_text(&out, site->name);
        put_text(&out, site->point);
        put_text(&out, site->operands);
    }
    struct bundle_bytes detail = {.size = out.length};
    detail.bytes = buffer_finish(&out, arena);
    return detail;
}

/* Past the end, it leaves `rest` without bytes. */
static const char *take_text(struct bundle_bytes *rest)
{
    const char *text = rest->bytes;
    const char *end = rest->size ? memchr(text, '\0', rest->size) : NULL;
    *rest = end ? (struct bundle_bytes){end + 1, rest->size - (size_t)(end + 1 - text)}
                : (struct bundle_bytes){0};
    return end ? text : "";
}

bool code_sites_decode(struct arena *arena, struct bundle_bytes detail, uint64_t *checksum,
                       code_site_list *sites)
{
    if (strcmp(take_text(&detail), VERSION) != 0)
        return false;
    *checksum = strtoull(take_text(&detail), NULL, 16);
    while (detail.size) {
        struct code_site site = {.address = strtoull(take_text(&detail), NULL, 16)};
        site.turn = strtoull(take_text(&detail), NULL, 16);
        site.name = take_text(&detail);
        site.point = take_text(&detail);
        site.operands = take_text(&detail);
        vector_push(arena, sites, site);
    }
    return detail.bytes;
}
