/* A screenful of text, composed from what the browser has chosen. */
#pragma once

#include "tools/top/screen/browser.h"

enum tone {
    TONE_PLAIN,
    TONE_BAR,
    TONE_HEADING,
    TONE_WARNING,
    TONE_FILE,
    TONE_BORN,
    TONE_ENDED,
    TONE_HIGHLIGHT,
    TONES,
};

struct line {
    const char *text; /* safe to print, though it may be too long */
    enum tone tone;
    bool is_selected;
};

typedef VECTOR(struct line) line_list;

/* Freeing the table's arena frees it. */
struct page {
    struct browser *browser;
    struct table table;
    size_t width, height;
    line_list lines; /* no more than `height` */
};

/* Takes a page with its browser and its size. Scrolls as needed. */
void page_compose(struct page *page);
