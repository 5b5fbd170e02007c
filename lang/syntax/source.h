/* Script text, and places in it. Sources live in the compilation's arena. */
#pragma once

#include <stdint.h>

#include "support/vector.h"

enum source_kind {
    SOURCE_SCRIPT,
    SOURCE_TAPSET,  /* from -I or TSCRIPT_TAPSET_PATH */
    SOURCE_BUILTIN, /* a tapset that ships with tscript */
};

typedef VECTOR(uint32_t) offset_list;

struct source {
    const char *name;
    const char *text;
    size_t length;
    enum source_kind kind;
    struct arena *arena;
    offset_list *line_starts; /* filled in when a position is first asked for */
};

struct span {
    const struct source *source;
    uint32_t start, end;     /* bytes */
    const struct span *from; /* the macro use or `$1` that put this text here */
};

struct position {
    uint32_t line, column; /* from 1, with the column in characters */
    const char *line_text;
    size_t line_length;
};

/* Keeps `text`, less a byte-order mark. */
struct source *source_new(struct arena *arena, const char *name, const char *text, size_t length,
                          enum source_kind kind);
struct position source_position(const struct source *source, uint32_t offset);
size_t source_count_characters(const char *text, size_t length);

struct span span_join(struct span first, struct span last);
/* The first place in the user's script along the trail of expansions, or NULL. */
const struct span *span_in_script(const struct span *span);
/* FILE:LINE:COLUMN */
char *span_describe(struct arena *arena, const struct span *span);
