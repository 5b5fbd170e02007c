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

    USUAL_OBJECT_BYTES = 192,
    OBJECT_LENGTH = 16, /* of a string, or of bytes */
    BYTES_CONTENTS = 32,
    STRING_STATE = 32,
    STATE_WIDTH_SHIFT = 2,
    STATE_IS_ASCII = 1 << 6,
    CODE_TAG_BITS = 3,
    CODE_UNIT_BYTES = 2,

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
        } else if (is_id_of_thread(target_word(context, thread + at->thread_id), own) &&
                   first_frame(context, layout, thread)) {
            return thread;
        } else {
            thread = target_word(context, thread + at->thread_next);
        }
    }
    return 0;
}

static inline HOT bool is_entry(offset_t layout, const struct excerpt *frame)
{
    const struct python_layout *at = layout_at(layout);
    if (version_at(layout) >= FIRST_WITH_ENTRY_FRAMES)
        return (uint8_t)excerpt_word(frame, at->frame_owner) >= OWNED_BY_C;
    return version_at(layout) < FIRST_WITH_LOCATIONS || (uint8_t)excerpt_word(frame, at->frame_is_entry);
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
            address += ((word & 7) + 1) * CODE_UNIT_BYTES;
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

/* ---- Frames ---- */

/* In bytes. Negative before the first, and INT64_MIN in a frame that is still being set up. */
static inline HOT int64_t find_instruction(offset_t layout, const struct excerpt *frame,
                                           const struct excerpt *code)
{
    const struct python_layout *at = layout_at(layout);
    uint64_t instruction = excerpt_word(frame, at->frame_instruction);
    if (version_at(layout) < FIRST_WITH_LOCATIONS)
        return (int64_t)(int32_t)instruction *
               (version_at(layout) < FIRST_WITH_LINE_RANGES ? 1 : CODE_UNIT_BYTES);
    int64_t place = (int64_t)(instruction - code->address - at->code_instructions);
    int64_t first = (int64_t)(uint32_t)excerpt_word(code, at->code_first_traced) * CODE_UNIT_BYTES;
    return (uint8_t)excerpt_word(frame, at->frame_owner) != OWNED_BY_GENERATOR && place < first ? INT64_MIN
                                                                                                : place;
}

static inline HOT uint64_t hash_string(struct context *context, offset_t layout, struct excerpt *copy,
                                       uint64_t string, uint64_t seed)
{
    const struct python_layout *at = layout_at(layout);
    if (!excerpt_take(context, copy, string, at->ascii_characters, USUAL_OBJECT_BYTES))
        return 0;
    uint64_t state = excerpt_word(copy, STRING_STATE);
    return excerpt_hash(context, copy,
                        string + (state & STATE_IS_ASCII ? at->ascii_characters : at->other_characters),
                        excerpt_word(copy, OBJECT_LENGTH) * (state >> STATE_WIDTH_SHIFT & 7), seed);
}

/* A place in some code */
struct position {
    uint64_t name, file, table;
    uint64_t first_line;
    int64_t place;
};

static COLD offset_t make_record(struct context *context, offset_t layout, const struct position *position)
{
    struct string *texts = frame_texts(context);
    texts->length = 0;
    if (!add_string(context, layout, position->name, core_settings.string_limit / 2))
        return 0;
    uint64_t name_length = texts->length;
    format_byte(texts, core_settings.string_limit, '\0');
    if (!add_string(context, layout, position->file, core_settings.string_limit))
        return 0;
    string_finish(texts);
    uint64_t line = position->first_line;
    uint64_t place = (uint64_t)position->place;
    if (position->place >= 0)
        line += (uint64_t)(version_at(layout) >= FIRST_WITH_LOCATIONS
                               ? line_by_locations(context, position->table, place)
                               : line_by_pairs(context, position->table, place,
                                               version_at(layout) >= FIRST_WITH_LINE_RANGES));
    return frame_keep(context, FRAME_PYTHON, name_length, line);
}

static inline HOT offset_t keep_frame(struct context *context, offset_t layout, const struct excerpt *frame)
{
    const struct python_layout *at = layout_at(layout);
    struct excerpt copy;
    uint64_t size = at->code_instructions ? at->code_instructions : at->code_lines + WORD;
    if (at->frame_owner && (uint8_t)excerpt_word(frame, at->frame_owner) >= OWNED_BY_C)
        return FRAME_UNSEEN;
    if (!excerpt_take(context, &copy, excerpt_word(frame, at->frame_code) & ~(uint64_t)CODE_TAG_BITS, size,
                      size))
        return 0;
    struct position position = {excerpt_word(&copy, at->code_name), excerpt_word(&copy, at->code_file),
                                excerpt_word(&copy, at->code_lines),
                                (uint32_t)excerpt_word(&copy, at->code_first_line),
                                find_instruction(layout, frame, &copy)};
    if (position.place == INT64_MIN)
        return FRAME_UNSEEN;
    if (!excerpt_take(context, &copy, position.table, BYTES_CONTENTS, EXCERPT_BYTES))
        return 0;
    uint64_t hash =
        excerpt_hash(context, &copy, position.table + BYTES_CONTENTS, excerpt_word(&copy, OBJECT_LENGTH),
                     (position.first_line << 32 ^ (uint64_t)position.place) * 2 + 1);
    hash = hash_string(context, layout, &copy, position.name, hash);
    hash = hash_string(context, layout, &copy, position.file, hash);
    offset_t record = frame_recall(hash);
    if (hash && !record) {
        record = make_record(context, layout, &position);
        frame_remember(hash, record);
    }
    return record;
}

/* ---- The walk ---- */

COLD void python_start(struct context *context, struct script_walk *script)
{
    uint64_t thread = find_thread(context, script->layout, script->start);
    uint64_t link = layout_at(script->layout)->thread_link;
    script->frame = thread ? first_frame(context, script->layout, thread) : 0;
    script->python.link = thread && link ? target_word(context, thread + link) : 0;
}

static inline HOT bool take_frame(struct context *context, offset_t layout, struct excerpt *frame,
                                  uint64_t address)
{
    const struct python_layout *at = layout_at(layout);
    uint64_t size = at->frame_owner ? at->frame_owner + 1 : at->frame_instruction + sizeof(int32_t);
    return excerpt_take(context, frame, address, size, size);
}

/* The evaluator keeps its link, or else its entry frame, on the native stack. Before 3.10 it has neither, but
 * only one frame. */
COLD uint64_t python_anchor(struct context *context, const struct script_walk *script)
{
    const struct python_layout *at = layout_at(script->layout);
    if (at->thread_link || !at->frame_owner)
        return script->python.link;
    struct excerpt frame;
    uint64_t address = script->frame;
    for (uint64_t i = 0; i < MOST_FRAMES && take_frame(context, script->layout, &frame, address); i++) {
        if (is_entry(script->layout, &frame) || !excerpt_word(&frame, at->frame_previous))
            break;
        address = excerpt_word(&frame, at->frame_previous);
    }
    return address;
}

COLD offset_t python_take(struct context *context, struct script_walk *script)
{
    const struct python_layout *at = layout_at(script->layout);
    struct excerpt frame;
    bool is_read = take_frame(context, script->layout, &frame, script->frame);
    script->frame = is_read ? excerpt_word(&frame, at->frame_previous) : 0;
    script->ends_run = !script->frame || is_entry(script->layout, &frame);
    if (script->ends_run && script->python.link)
        script->python.link = target_word(context, script->python.link + at->link_previous);
    return is_read ? keep_frame(context, script->layout, &frame) : 0;
}
