/* CPython's frames, as its headers in Include/internal and its notes on line tables describe them. Nothing is
 * locked, so any read may fail or be stale, but a thread's own frames do not change while it is in a handler.
 */
#include "runtime/core/format.h"
#include "runtime/core/stacks/script_frames.h"

enum {
    WORD = 8,
    MOST_THREADS = 1 << 14,
    MOST_FRAMES = 1 << 12, /* in one native call */
    LONGEST_TABLE = 1 << 16,

    OBJECT_LENGTH = 16, /* of a string, or of bytes */
    BYTES_CONTENTS = 32,
    STRING_STATE = 32,
    STATE_WIDTH_SHIFT = 2,
    STATE_IS_ASCII = 1 << 6,
    CODE_TAG_BITS = 3,
    INSTRUCTION_BYTES = 2,

    OWNED_BY_GENERATOR = 1,
    OWNED_BY_C = 3, /* and above */

    FIRST_WITH_LINE_RANGES = 310,
    FIRST_WITH_LOCATIONS = 311,
    FIRST_WITH_ENTRY_FRAMES = 312,
};

static inline const struct python_layout *layout_at(offset_t layout)
{
    return &((const struct interpreter_layout *)region_at(layout))->python;
}

static inline uint64_t version_at(offset_t layout)
{
    return ((const struct interpreter_layout *)region_at(layout))->version;
}

static COLD uint64_t first_frame(struct context *context, offset_t layout, uint64_t thread)
{
    const struct python_layout *at = layout_at(layout);
    return target_word(context, at->thread_frame
                                    ? thread + at->thread_frame
                                    : target_word(context, thread + at->thread_link) + at->link_frame);
}

/* A thread has a state in each interpreter that it has entered. Its id is what pthread_self() gives. */
static COLD uint64_t find_thread(struct context *context, offset_t layout, uint64_t start)
{
    const struct python_layout *at = layout_at(layout);
    uint64_t own = platform_thread_pointer(context);
    uint64_t interpreter = own ? target_word(context, start + at->interpreters) : 0;
    uint64_t thread = 0;
    for (uint64_t i = 0; (thread || interpreter) && i < MOST_THREADS; i++) {
        if (!thread) {
            thread = target_word(context, interpreter + at->interpreter_threads);
            interpreter = target_word(context, interpreter + at->interpreter_next);
        } else if (target_word(context, thread + at->thread_id) == own &&
                   first_frame(context, layout, thread)) {
            return thread;
        } else {
            thread = target_word(context, thread + at->thread_next);
        }
    }
    return 0;
}

/* The outermost of the frames that the same native call runs as this one. */
static COLD uint64_t entry_frame(struct context *context, offset_t layout, uint64_t frame)
{
    const struct python_layout *at = layout_at(layout);
    for (uint64_t i = 0; version_at(layout) >= FIRST_WITH_LOCATIONS && i < MOST_FRAMES; i++) {
        bool is_entry = version_at(layout) >= FIRST_WITH_ENTRY_FRAMES
                            ? target_number(context, frame + at->frame_owner, 1) >= OWNED_BY_C
                            : target_number(context, frame + at->frame_is_entry, 1);
        uint64_t previous = is_entry ? 0 : target_word(context, frame + at->frame_previous);
        if (!previous)
            break;
        frame = previous;
    }
    return frame;
}

/* ---- Strings ---- */

/* Python keeps a byte that it could not decode as a lone surrogate. */
static COLD void add_character(struct string *texts, uint64_t character)
{
    bool is_byte = character < 0x80 || (character >= 0xdc80 && character <= 0xdcff);
    uint64_t more = is_byte ? 0 : 1U + (character >= 0x800) + (character >= 0x10000);
    format_byte(texts, core_settings.string_limit,
                (char)(more ? 0xff80 >> more | character >> 6 * more : character));
    while (more--)
        format_byte(texts, core_settings.string_limit, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

/* Appends it to the frame's texts, up to a total of `limit` bytes. */
static COLD bool add_string(struct context *context, offset_t layout, uint64_t string, uint64_t limit)
{
    struct string *texts = frame_texts(context);
    uint64_t state = target_number(context, string + STRING_STATE, 1);
    uint64_t width = state >> STATE_WIDTH_SHIFT & 7;
    uint64_t count = smaller(target_word(context, string + OBJECT_LENGTH), limit - texts->length);
    if (state & STATE_IS_ASCII) {
        char *end = texts->bytes + texts->length;
        texts->length += count;
        return !count ||
               platform_read(context, SPACE_USER, end, string + layout_at(layout)->ascii_characters, count);
    }
    for (uint64_t i = 0; i < count && texts->length + sizeof(uint32_t) <= limit; i++)
        add_character(
            texts, target_number(context, string + layout_at(layout)->other_characters + i * width, width));
    return width;
}

/* ---- Lines ---- */

static COLD uint64_t table_word(struct context *context, uint64_t table, uint64_t position)
{
    return target_word(context, table + BYTES_CONTENTS + position);
}

/* Pairs of bytes: how far the code and the line advance. Before 3.10 the line does so after that code, and
 * from then on before it, where -128 means that it has none. */
static COLD int64_t line_by_pairs(struct context *context, uint64_t table, uint64_t wanted,
                                  uint64_t has_ranges)
{
    uint64_t size = smaller(target_word(context, table + OBJECT_LENGTH), LONGEST_TABLE);
    uint64_t word = 0;
    uint64_t address = 0;
    int64_t line = 0;
    for (uint64_t i = 0; i < size && address <= wanted; i += 2, word >>= 16) {
        word = i % WORD ? word : table_word(context, table, i);
        int64_t step = (int64_t)((word >> 8 & 0xff) ^ 0x80) - 0x80;
        address += word & 0xff;
        if (has_ranges ? step != INT8_MIN : address <= wanted)
            line += step;
    }
    return line;
}

/* An entry starts with a byte that has its top bit set, a form in the next four, and in the last three how
 * many more instructions than one it covers. Forms 10 to 12 advance the line by 0 to 2. After 13 and 14 comes
 * the advance, in groups of six bits and with its sign in the lowest. */
static COLD int64_t line_by_locations(struct context *context, uint64_t table, uint64_t wanted)
{
    uint64_t size = smaller(target_word(context, table + OBJECT_LENGTH), LONGEST_TABLE);
    uint64_t word = 0;
    uint64_t address = 0;
    uint64_t number = 0;
    uint64_t shift = UINT64_MAX; /* while no advance is being read */
    int64_t line = 0;
    for (uint64_t i = 0; i < size; i++, word >>= 8) {
        word = i % WORD ? word : table_word(context, table, i);
        uint64_t form = word >> 3 & 0xf;
        if (word & 0x80 && address > wanted)
            break;
        if (word & 0x80) {
            address += ((word & 7) + 1) * INSTRUCTION_BYTES;
            line += form == 11 || form == 12 ? (int64_t)form - 10 : 0;
            shift = form == 13 || form == 14 ? 0 : UINT64_MAX;
            number = 0;
        } else if (shift < 32) {
            number |= (word & 0x3f) << shift;
            shift = word & 0x40 ? shift + 6 : UINT64_MAX;
            line += word & 0x40 ? 0 : (int64_t)(number >> 1) * (number & 1 ? -1 : 1);
        }
    }
    return line;
}

/* In bytes. Negative before the first, and INT64_MIN in a frame that is still being set up. */
static COLD int64_t find_instruction(struct context *context, offset_t layout, uint64_t frame, uint64_t code)
{
    const struct python_layout *at = layout_at(layout);
    if (version_at(layout) < FIRST_WITH_LOCATIONS)
        return (int64_t)(int32_t)target_number(context, frame + at->frame_instruction, sizeof(int32_t)) *
               (version_at(layout) < FIRST_WITH_LINE_RANGES ? 1 : INSTRUCTION_BYTES);
    uint64_t owner = target_number(context, frame + at->frame_owner, 1);
    int64_t place =
        (int64_t)(target_word(context, frame + at->frame_instruction) - code - at->code_instructions);
    int64_t first =
        (int64_t)target_number(context, code + at->code_first_traced, sizeof(int32_t)) * INSTRUCTION_BYTES;
    return owner >= OWNED_BY_C || (owner != OWNED_BY_GENERATOR && place < first) ? INT64_MIN : place;
}

/* New code often gets the very addresses of code that has been freed, so only what its table says can tell
 * the two apart. 0 if that is too long. */
static COLD uint64_t hash_table(struct context *context, uint64_t table, uint64_t seed)
{
    struct string *bytes = frame_texts(context);
    bytes->length = target_word(context, table + OBJECT_LENGTH);
    if (bytes->length > core_settings.string_limit ||
        (bytes->length &&
         !platform_read(context, SPACE_USER, bytes->bytes, table + BYTES_CONTENTS, bytes->length)))
        return 0;
    string_finish(bytes);
    return frame_hash(context, seed);
}

static COLD offset_t keep_frame(struct context *context, offset_t layout, uint64_t frame)
{
    const struct python_layout *at = layout_at(layout);
    struct string *texts = frame_texts(context);
    uint64_t code = target_word(context, frame + at->frame_code) & ~(uint64_t)CODE_TAG_BITS;
    int64_t place = find_instruction(context, layout, frame, code);
    if (place == INT64_MIN)
        return FRAME_UNSEEN;
    uint64_t table = target_word(context, code + at->code_lines);
    uint64_t line = target_number(context, code + at->code_first_line, sizeof(int32_t));
    uint64_t table_hash = hash_table(context, table, line << 32 ^ (uint64_t)place);
    texts->length = 0;
    if (!add_string(context, layout, target_word(context, code + at->code_name),
                    core_settings.string_limit / 2))
        return 0;
    uint64_t name_length = texts->length;
    format_byte(texts, core_settings.string_limit, '\0');
    if (!add_string(context, layout, target_word(context, code + at->code_file), core_settings.string_limit))
        return 0;
    string_finish(texts);
    uint64_t hash = frame_hash(context, table_hash);
    offset_t known = table_hash ? frame_recall(hash) : 0;
    if (known)
        return known;
    if (place >= 0)
        line += (uint64_t)(version_at(layout) >= FIRST_WITH_LOCATIONS
                               ? line_by_locations(context, table, (uint64_t)place)
                               : line_by_pairs(context, table, (uint64_t)place,
                                               version_at(layout) >= FIRST_WITH_LINE_RANGES));
    known = frame_keep(context, FRAME_PYTHON, name_length, line);
    if (table_hash)
        frame_remember(hash, known);
    return known;
}

/* ---- The walk ---- */

COLD void python_start(struct context *context, struct script_walk *script)
{
    uint64_t thread = find_thread(context, script->layout, script->start);
    uint64_t link = layout_at(script->layout)->thread_link;
    script->frame = thread ? first_frame(context, script->layout, thread) : 0;
    script->python.link = thread && link ? target_word(context, thread + link) : 0;
    script->python.last_of_run = 0;
}

/* The evaluator keeps its link, or else its entry frame, on the native stack. Before 3.10 it has neither, but
 * only one frame. */
COLD uint64_t python_anchor(struct context *context, struct script_walk *script)
{
    const struct python_layout *at = layout_at(script->layout);
    if (!script->python.last_of_run)
        script->python.last_of_run = entry_frame(context, script->layout, script->frame);
    if (at->thread_link)
        return script->python.link;
    return at->frame_owner ? script->python.last_of_run : 0;
}

COLD offset_t python_take(struct context *context, struct script_walk *script)
{
    const struct python_layout *at = layout_at(script->layout);
    offset_t record = keep_frame(context, script->layout, script->frame);
    script->ends_run = script->frame == script->python.last_of_run;
    script->frame = target_word(context, script->frame + at->frame_previous);
    if (script->ends_run && script->python.link)
        script->python.link = target_word(context, script->python.link + at->link_previous);
    if (script->ends_run)
        script->python.last_of_run = 0;
    return record;
}
