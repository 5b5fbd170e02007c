#include "abi/codec.h"

#include <string.h>

static const char *take(struct codec *codec, uint64_t size)
{
    if (codec->damaged || size > codec->left) {
        codec->damaged = true;
        return NULL;
    }
    codec->input += size;
    codec->left -= size;
    return codec->input - size;
}

void code_number(struct codec *codec, uint64_t *number)
{
    if (codec->output) {
        buffer_append(codec->output, number, sizeof *number);
        return;
    }
    const char *bytes = take(codec, sizeof *number);
    *number = 0;
    if (bytes)
        memcpy(number, bytes, sizeof *number);
}

void code_signed(struct codec *codec, int64_t *number)
{
    code_number(codec, (uint64_t *)number);
}

void code_bytes(struct codec *codec, struct bundle_bytes *run)
{
    code_number(codec, &run->size);
    if (codec->output) {
        buffer_append(codec->output, run->bytes, run->size);
        return;
    }
    const char *bytes = take(codec, run->size);
    if (!bytes)
        run->size = 0;
    run->bytes = arena_text(codec->arena, bytes, run->size);
}

void code_text(struct codec *codec, const char **text)
{
    struct bundle_bytes run = {*text, *text ? strlen(*text) : 0};
    code_bytes(codec, &run);
    if (!codec->output)
        *text = run.bytes;
}

void *code_count(struct codec *codec, void *items, size_t *count, size_t item_size)
{
    code_number(codec, count);
    if (codec->output)
        return items;
    if (*count > codec->left / sizeof(uint64_t)) {
        codec->damaged = true;
        *count = 0;
    }
    return arena_alloc(codec->arena, *count * item_size);
}
