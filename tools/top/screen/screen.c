#include "tools/top/screen/screen.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <stdlib.h>

#include "support/system/clock.h"
#include "support/system/interrupt.h"
#include "tools/top/screen/page.h"
#include "tools/top/screen/terminal.h"
#include "tools/top/text.h"

#define KEY_PERIOD (20 * MILLISECOND)
#define PAINT_PERIOD (200 * MILLISECOND) /* where only the count of intervals has changed */

enum {
    ESCAPE = 27,
    ESCAPE_MILLISECONDS = 50,
    DEFAULT_COLOUR = -1,
};

static const struct {
    enum command_key meaning;
    int keys[3];
} KEYS[] = {
    {PRESS_CPU, {KEY_F(2), '2'}},
    {PRESS_COUNTERS, {KEY_F(3), '3'}},
    {PRESS_IO, {KEY_F(4), '4'}},
    {PRESS_EVENTS, {KEY_F(5), '5'}},
    {PRESS_ENTER, {KEY_ENTER, '\n', '\r'}},
    {PRESS_SPACE, {' '}},
    {PRESS_THREADS, {'t'}},
    {PRESS_PREFERENCES, {'r'}},
    {PRESS_SORT, {'s'}},
    {PRESS_SORT_LEFT, {'<'}},
    {PRESS_SORT_RIGHT, {'>'}},
    {PRESS_PAUSE, {'p'}},
    {PRESS_EARLIER, {KEY_LEFT}},
    {PRESS_LATER, {KEY_RIGHT}},
    {PRESS_OLDEST, {KEY_HOME}},
    {PRESS_NEWEST, {KEY_END}},
    {PRESS_UP, {KEY_UP, 'k'}},
    {PRESS_DOWN, {KEY_DOWN, 'j'}},
    {PRESS_PAGE_UP, {KEY_PPAGE}},
    {PRESS_PAGE_DOWN, {KEY_NPAGE}},
    {PRESS_HELP, {KEY_F(1), '?', 'h'}},
    {PRESS_BACK, {ESCAPE}},
    {PRESS_QUIT, {KEY_F(10), 'q'}},
};

/* `plain` stands in where there are no colours. */
static const struct {
    short ink, paper;
    attr_t coloured, plain;
} LOOKS[TONES] = {
    [TONE_PLAIN] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [TONE_BAR] = {COLOR_WHITE, COLOR_BLUE, A_BOLD, A_REVERSE},
    [TONE_HEADING] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_UNDERLINE},
    [TONE_WARNING] = {COLOR_RED, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [TONE_FILE] = {COLOR_CYAN, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [TONE_BORN] = {COLOR_GREEN, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [TONE_ENDED] = {COLOR_RED, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [TONE_HIGHLIGHT] = {COLOR_YELLOW, DEFAULT_COLOUR, A_BOLD, A_BOLD},
};

/* A process has one terminal. */
static struct screen_state {
    struct display display;
    struct screen_options options;
    struct browser browser;
    struct terminal terminal;
    SCREEN *curses;
    bool has_colours;
    size_t painted_count; /* of intervals */
    int64_t next_look, next_paint, next_step;
} screen;

static void start_curses(void)
{
    /* curses would believe these, which do not follow the window. Any command has started by now. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    screen.curses = newterm(NULL, screen.terminal.output, screen.terminal.input);
    if (!screen.curses)
        return;
    const char *no_colour = getenv("NO_COLOR");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_MILLISECONDS);
    screen.has_colours =
        !(no_colour && *no_colour) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short tone = 1; screen.has_colours && tone < TONES; tone++)
        init_pair(tone, LOOKS[tone].ink, LOOKS[tone].paper);
}

static void paint(void)
{
    int width = getmaxx(stdscr);
    struct page page = {
        .browser = &screen.browser, .width = (size_t)width, .height = (size_t)getmaxy(stdscr)};
    page_compose(&page);
    erase();
    for (int y = 0; y < (int)page.lines.count; y++) {
        const struct line *line = &page.lines.items[y];
        attr_t look = screen.has_colours ? LOOKS[line->tone].coloured : LOOKS[line->tone].plain;
        mvaddnstr(y, 0, line->text, (int)text_fitting(line->text, page.width));
        mvchgat(y, 0, -1, look | (line->is_selected ? A_REVERSE : 0),
                (short)(screen.has_colours ? line->tone : 0), NULL);
    }
    refresh();
    arena_free(&page.table.arena);
    screen.painted_count = screen.options.history->count;
    screen.next_paint = clock_now() + PAINT_PERIOD;
}

static enum command_key meaning_of(int key)
{
    for (size_t i = 0; key && i < COUNT_OF(KEYS); i++)
        for (size_t j = 0; j < COUNT_OF(KEYS[i].keys); j++)
            if (KEYS[i].keys[j] == key)
                return KEYS[i].meaning;
    return PRESS_NOTHING;
}

/* Returns whether there were any. A change of size comes as a key too. */
static bool take_keys(void)
{
    bool any = false;
    for (int key; (key = getch()) != ERR; any = true) {
        if (key == ('L' & 0x1f))
            clearok(curscr, true);
        browser_press(&screen.browser, meaning_of(key));
    }
    return any;
}

/* False once the user has had enough. */
static bool serve(bool must_paint)
{
    struct browser *browser = &screen.browser;
    const struct history *history = screen.options.history;
    if (!screen.curses) {
        start_curses();
        must_paint = true;
    }
    if (!screen.curses)
        return false;
    int64_t now = clock_now();
    size_t shown = browser->interval;
    must_paint |= browser_advance(browser, screen.painted_count && now >= screen.next_step);
    must_paint |= take_keys();
    if (browser->interval != shown || browser->is_paused || !screen.painted_count)
        screen.next_step = now + screen.options.pace;
    if (must_paint || (history->count != screen.painted_count && now >= screen.next_paint))
        paint();
    screen.next_look = now + KEY_PERIOD;
    browser->wants_to_quit |= !terminal_tend(&screen.terminal) || interrupt_has_come();
    return !browser->wants_to_quit;
}

static bool wait_and_serve(void)
{
    interrupt_wait(fileno(screen.terminal.input), KEY_PERIOD);
    return serve(false);
}

static bool is_far_ahead(void)
{
    return !screen.browser.is_live && !screen.browser.keeps_up &&
           history_bytes_from(screen.options.history, screen.browser.interval + 1) >
               screen.options.history_bytes / 2;
}

static bool update(struct display *display)
{
    (void)display;
    history_trim(screen.options.history, screen.options.history_bytes);
    bool goes_on = !screen.browser.wants_to_quit && (clock_now() < screen.next_look || serve(false));
    while (goes_on && is_far_ahead())
        goes_on = wait_and_serve();
    return goes_on;
}

struct display *screen_open(struct screen_options options, struct problem *problem)
{
    screen = (struct screen_state){.display.update = update, .options = options};
    screen.browser = (struct browser){.history = options.history,
                                      .is_live = options.is_live,
                                      .keeps_up = options.is_live,
                                      .view = options.view,
                                      .has_view = options.has_view,
                                      .by_thread = options.by_thread};
    if (!terminal_open(&screen.terminal, problem))
        return NULL;
    atexit(screen_close);
    return &screen.display;
}

void screen_linger(const char *cause)
{
    screen.browser.ending = cause ? "failed" : "ended";
    screen.browser.cause = cause && *cause ? cause : NULL;
    for (bool goes_on = !screen.browser.wants_to_quit && serve(true); goes_on;)
        goes_on = wait_and_serve();
}

void screen_close(void)
{
    if (screen.curses) {
        endwin();
        delscreen(screen.curses);
        screen.curses = NULL;
    }
    terminal_close(&screen.terminal);
    free(screen.browser.highlights.items);
    screen.browser.highlights.items = NULL;
}
