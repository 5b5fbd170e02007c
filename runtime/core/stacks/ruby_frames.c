/* Ruby's frames, as its vm_core.h lays them out and as caller_locations reports them.
 *
 * A frame runs either an *iseq*, which is compiled Ruby, or a method written in C. Both have an
 * *environment*, whose flags say which, and which leads to the method's entry. */
#include "runtime/core/format.h"
#include "runtime/core/stacks/ruby_objects.h"

enum {
    MOST_NESTING = 1 << 10,

    FRAME_ISEQ = 16,
    FRAME_ENVIRONMENT = 32,
    FRAME_BYTES = 40,

    CLASS_IS_SINGLETON = 1 << 13,
    INTERNAL_MASK = 0xf01f, /* the type of an object that scripts cannot see, and its kind */
    INTERNAL_VARIABLES = 0x201a,
    INTERNAL_METHOD = 0x601a,
    VARIABLES_METHOD = 8,
    METHOD_DEFINITION = 16,
    METHOD_OWNER = 32,
    DEFINITION_NAME = 32,

    ENVIRONMENT_IS_OUTERMOST = 2,
    ENVIRONMENT_TAG_BITS = 3,
    ENDS_EVALUATOR = 0x20,
    MAGIC_MASK = 0x7fff0001,
    MAGIC_METHOD = 0x11110001,
    MAGIC_BLOCK = 0x22220001,
    MAGIC_C = 0x55550001,

    ISEQ_BODY = 16,
    BODY_SIZE = 4,
    BODY_CODE = 8,
    BODY_PATH = 64,
    BODY_LABEL = 80,
    BODY_FIRST_LINE = 88,
    BODY_BYTES = 264,
    LINES_COUNT = 16,
    LINES_INDEX = 24,
    TRACES_AS_C = 8, /* of its attributes */

    FIRST_WITH_OWNERS = 304, /* in labels */
    FIRST_THAT_HIDES_INTERNALS = 400,
};

enum iseq_type {
    ISEQ_METHOD = 1,
    ISEQ_BLOCK = 2,
    ISEQ_RESCUE = 4,
    ISEQ_ENSURE = 5,
    ISEQ_EVAL = 6,
    ISEQ_PLAIN = 8,
};

enum role {
    ROLE_NONE,
    ROLE_SOURCE,
    ROLE_C,
    ROLE_INTERNAL, /* written in Ruby, but shown as if it were in C */
};

/* What lies just below an environment's address, and at it */
struct environment {
    uint64_t method, outer, flags;
};

struct ruby_frame {
    uint64_t pc;
    struct environment environment;
    uint64_t role;
    bool is_handler; /* a rescue or an ensure, which from 3.4 on stands for the frame that it is in */
    struct excerpt body;
};

/* What a frame's record is made from. The first three are strings, or 0. */
struct description {
    uint64_t owner, name, path;
    uint64_t depth; /* of blocks */
    uint64_t line;
    bool is_singleton, is_builtin;
};

/* ---- Frames ---- */

static inline HOT bool has_iseq(const struct ruby_frame *frame)
{
    return frame->role == ROLE_SOURCE || frame->role == ROLE_INTERNAL;
}

static inline HOT bool read_environment(struct context *context, struct environment *into, uint64_t address)
{
    return platform_read(context, SPACE_USER, into, address - offsetof(struct environment, flags),
                         sizeof *into);
}

static inline HOT bool read_body(struct context *context, struct excerpt *body, uint64_t iseq)
{
    return excerpt_take(context, body, target_word(context, iseq + ISEQ_BODY), BODY_BYTES, BODY_BYTES);
}

static COLD bool is_internal(struct context *context, const struct script_walk *script,
                             const struct excerpt *body)
{
    const uint64_t prefix = 0x616e7265746e693c; /* of "<internal:" */
    if (version_of(script) < FIRST_THAT_HIDES_INTERNALS)
        return excerpt_word(body, layout_of(script)->body_attributes) & TRACES_AS_C;
    struct excerpt copy;
    struct span path;
    uint64_t start = 0;
    if (!ruby_find_bytes(context, script, &copy, excerpt_word(body, BODY_PATH), &path) || path.length < WORD)
        return false;
    if (excerpt_has(&copy, path.start, WORD))
        return excerpt_word(&copy, path.start - copy.address) == prefix;
    return ruby_read_bytes(context, script, (char *)&start, path.start, WORD) && start == prefix;
}

/* Compiled code sets a frame's pc only when it calls out. */
static COLD bool read_frame(struct context *context, struct script_walk *script, uint64_t address,
                            struct ruby_frame *frame)
{
    struct excerpt *frames = &script->ruby.frames;
    frame->role = ROLE_NONE;
    frame->is_handler = false;
    if (!excerpt_has(frames, address, FRAME_BYTES) &&
        !excerpt_take(context, frames, address, FRAME_BYTES, EXCERPT_BYTES))
        return false;
    uint64_t offset = address - frames->address;
    uint64_t iseq = excerpt_word(frames, offset + FRAME_ISEQ);
    frame->pc = excerpt_word(frames, offset);
    if (!read_environment(context, &frame->environment, excerpt_word(frames, offset + FRAME_ENVIRONMENT)))
        return false;
    uint64_t magic = frame->environment.flags & MAGIC_MASK;
    frame->role = magic == MAGIC_C ? ROLE_C : ROLE_NONE;
    if (magic == MAGIC_C || !iseq || !(frame->pc || magic == MAGIC_METHOD || magic == MAGIC_BLOCK))
        return true;
    if (!read_body(context, &frame->body, iseq))
        return false;
    uint32_t type = (uint32_t)excerpt_word(&frame->body, 0);
    bool is_new = version_of(script) >= FIRST_WITH_OWNERS;
    frame->is_handler = is_new && (type == ISEQ_RESCUE || type == ISEQ_ENSURE);
    frame->role = is_new && is_internal(context, script, &frame->body) ? ROLE_INTERNAL : ROLE_SOURCE;
    return true;
}

/* How many entries of the table of lines start at or before a position. The first 54 positions have their
 * counts in fields of 7 bits. Then come blocks of 512: the count before it, the counts before each of its
 * words but the first in fields of 9 bits, and a bit for each position. */
static inline HOT uint64_t count_entries(struct context *context, uint64_t index, uint64_t position)
{
    enum {
        FIELDS = 9,
        DIRECT = 6 * FIELDS,
        BLOCK_BITS = 512,
        BLOCK_BYTES = 10 * WORD,
    };
    if (position < DIRECT)
        return target_word(context, index + position / FIELDS * WORD) >> position % FIELDS * 7 & 0x7f;
    uint64_t block =
        index + (uint64_t)DIRECT / FIELDS * WORD + (position - DIRECT) / BLOCK_BITS * BLOCK_BYTES;
    uint64_t bit = (position - DIRECT) % BLOCK_BITS;
    uint64_t before = bit < 64 ? 0 : target_word(context, block + WORD) >> (bit / 64 - 1) * 9 & 0x1ff;
    uint64_t bits = target_word(context, block + (2 + bit / 64) * WORD) << (63 - bit % 64);
    return target_number(context, block, sizeof(uint32_t)) + before + (uint64_t)__builtin_popcountll(bits);
}

static inline HOT uint64_t line_of(struct context *context, const struct script_walk *script,
                                   const struct ruby_frame *frame)
{
    const struct ruby_layout *at = layout_of(script);
    const struct excerpt *body = &frame->body;
    uint64_t entries = (uint32_t)excerpt_word(body, at->body_lines + LINES_COUNT);
    uint64_t next = (frame->pc - excerpt_word(body, BODY_CODE)) / WORD;
    if (next > (uint32_t)excerpt_word(body, BODY_SIZE))
        return (uint32_t)excerpt_word(body, BODY_FIRST_LINE) >>
               (version_of(script) < FIRST_WITH_WIDE_OBJECTS);
    uint64_t count = entries <= 1 ? entries
                                  : count_entries(context, excerpt_word(body, at->body_lines + LINES_INDEX),
                                                  next - !!next);
    return count - 1 < entries
               ? target_number(context,
                               excerpt_word(body, at->body_lines) + (count - 1) * at->line_entry_size,
                               sizeof(uint32_t))
               : 0;
}

/* ---- Labels ---- */

/* Leaves the entry in `copy`. The special variables, such as $~, may take its place and keep it. */
static COLD bool find_method(struct context *context, const struct ruby_frame *frame, struct excerpt *copy)
{
    struct environment environment = frame->environment;
    for (uint64_t i = 0; i < MOST_NESTING; i++) {
        uint64_t flags = take_object(context, copy, environment.method, RUBY_OBJECT_BYTES);
        if ((flags & INTERNAL_MASK) == INTERNAL_VARIABLES)
            flags = take_object(context, copy, excerpt_word(copy, VARIABLES_METHOD), RUBY_OBJECT_BYTES);
        if ((flags & INTERNAL_MASK) == INTERNAL_METHOD)
            return true;
        if (environment.flags & ENVIRONMENT_IS_OUTERMOST ||
            !read_environment(context, &environment, environment.outer & ~(uint64_t)ENVIRONMENT_TAG_BITS))
            break;
    }
    return false;
}

/* A class that has no lasting name is left out. */
static COLD void find_owner(struct context *context, const struct script_walk *script, uint64_t owner,
                            struct description *into)
{
    const struct ruby_layout *at = layout_of(script);
    struct excerpt copy;
    uint64_t size = at->class_path + WORD;
    if (!owner || !excerpt_take(context, &copy, owner, size, size))
        return;
    into->is_singleton =
        (excerpt_word(&copy, 0) & (TYPE_MASK | CLASS_IS_SINGLETON)) == (TYPE_CLASS | CLASS_IS_SINGLETON);
    uint64_t flags = into->is_singleton
                         ? take_object(context, &copy, excerpt_word(&copy, at->class_attached), size)
                         : excerpt_word(&copy, 0);
    if (((flags & TYPE_MASK) == TYPE_CLASS || (flags & TYPE_MASK) == TYPE_MODULE) &&
        (copy.size == size || excerpt_take(context, &copy, copy.address, size, size)) &&
        excerpt_word(&copy, at->class_is_named) & 1)
        into->owner = excerpt_word(&copy, at->class_path);
}

/* From 3.4 on, a block is named after the code around it, as that is named now. */
static COLD void find_label(struct context *context, const struct script_walk *script,
                            const struct ruby_frame *frame, struct description *into)
{
    struct excerpt copy;
    bool has_owners = version_of(script) >= FIRST_WITH_OWNERS;
    bool has_method = (has_owners || frame->role == ROLE_C) && find_method(context, frame, &copy);
    uint64_t owner = has_method && has_owners ? excerpt_word(&copy, METHOD_OWNER) : 0;
    if (has_method && frame->role != ROLE_SOURCE) {
        into->name = ruby_name_of(
            context, script, target_word(context, excerpt_word(&copy, METHOD_DEFINITION) + DEFINITION_NAME));
    } else if (frame->role != ROLE_C) {
        const struct excerpt *body = &frame->body;
        uint32_t type = 0;
        for (uint64_t i = 0; has_owners && i < MOST_NESTING; i++, body = &copy) {
            type = (uint32_t)excerpt_word(body, 0);
            uint64_t parent = excerpt_word(body, layout_of(script)->body_parent);
            if (!parent ||
                !(type == ISEQ_BLOCK || type == ISEQ_PLAIN || (type >= ISEQ_RESCUE && type <= ISEQ_EVAL)))
                break;
            if (!read_body(context, &copy, parent))
                return;
            into->depth += type == ISEQ_BLOCK;
        }
        into->name = excerpt_word(body, BODY_LABEL);
        owner = type == ISEQ_METHOD ? owner : 0;
    }
    if (owner)
        find_owner(context, script, owner, into);
}

/* ---- Records ---- */

static COLD uint64_t hash_string(struct context *context, const struct script_walk *script, uint64_t string,
                                 uint64_t seed)
{
    struct excerpt copy;
    struct span bytes;
    return ruby_find_bytes(context, script, &copy, string, &bytes)
               ? excerpt_hash(context, &copy, bytes.start, bytes.length, seed)
               : 0;
}

/* Appends it to the frame's texts, up to a total of `limit` bytes. */
static COLD bool add_string(struct context *context, const struct script_walk *script, uint64_t string,
                            uint64_t limit)
{
    struct string *texts = frame_texts(context);
    struct excerpt copy;
    struct span bytes;
    if (!ruby_find_bytes(context, script, &copy, string, &bytes))
        return false;
    uint64_t count = smaller(bytes.length, limit - smaller(texts->length, limit));
    char *end = texts->bytes + texts->length;
    texts->length += count;
    return ruby_read_bytes(context, script, end, bytes.start, count);
}

/* Strings are copied by whole words. */
#define PADDED(text) text "\0\0\0\0\0\0\0"

static COLD void add_block_prefix(struct context *context, uint64_t depth)
{
    struct string *texts = frame_texts(context);
    string_append_bytes(texts, PADDED("block ("), depth > 1 ? sizeof "block (" - 1 : sizeof "block" - 1);
    if (depth > 1) {
        format_long(texts, core_settings.string_limit, 'u', 0, NO_PRECISION, (int64_t)depth);
        string_append_bytes(texts, PADDED(" levels)"), sizeof " levels)" - 1);
    }
    string_append_bytes(texts, PADDED(" in "), sizeof " in " - 1);
}

static COLD offset_t make_record(struct context *context, const struct script_walk *script,
                                 const struct description *parts)
{
    struct string *texts = frame_texts(context);
    uint64_t limit = core_settings.string_limit;
    texts->length = 0;
    if (parts->depth)
        add_block_prefix(context, parts->depth);
    if (parts->owner && add_string(context, script, parts->owner, limit / 2 - (limit > 1)))
        format_byte(texts, limit, parts->is_singleton ? '.' : '#');
    if (!add_string(context, script, parts->name, limit / 2))
        return 0;
    uint64_t name_length = texts->length;
    format_byte(texts, limit, '\0');
    if (parts->path && !add_string(context, script, parts->path, limit))
        return 0;
    string_finish(texts);
    return frame_keep(context, parts->is_builtin ? FRAME_RUBY_BUILTIN : FRAME_RUBY, name_length, parts->line);
}

static inline HOT offset_t keep_record(struct context *context, const struct script_walk *script,
                                       const struct description *parts)
{
    uint64_t hash = parts->line << 32 | parts->depth << 3 | (uint64_t)parts->is_singleton << 2 |
                    (uint64_t)parts->is_builtin << 1 | 1;
    hash = hash_string(context, script, parts->name, ~hash);
    hash = parts->owner ? hash_string(context, script, parts->owner, hash) : hash;
    hash = parts->path ? hash_string(context, script, parts->path, hash) : hash;
    offset_t record = frame_recall(hash);
    if (!record) {
        record = make_record(context, script, parts);
        frame_remember(hash, record);
    }
    return record;
}

/* ---- The walk ---- */

/* Looks for the frame whose file and line a built-in method has, and leaves it in `frame`. From 4.0 on, what
 * an internal method has called on the way there is hidden. */
static COLD void find_source(struct context *context, struct script_walk *script, struct ruby_frame *frame)
{
    uint64_t size = layout_of(script)->frame_size;
    bool skips = script->ruby.skips_method;
    uint64_t address = script->frame;
    script->ruby.last_hidden = 0;
    for (uint64_t i = 0; i < MOST_NESTING && (frame->role != ROLE_SOURCE || skips); i++) {
        if (frame->role == ROLE_INTERNAL && !skips && version_of(script) >= FIRST_THAT_HIDES_INTERNALS)
            script->ruby.last_hidden = address - size;
        skips = has_iseq(frame) ? frame->is_handler : skips;
        address += size;
        if (address >= script->ruby.end || !read_frame(context, script, address, frame))
            break;
    }
    script->ruby.source = address;
}

static inline HOT offset_t keep_frame(struct context *context, struct script_walk *script,
                                      struct ruby_frame *frame)
{
    struct description parts = {.is_builtin = frame->role != ROLE_SOURCE};
    find_label(context, script, frame, &parts);
    if (parts.is_builtin && script->ruby.source <= script->frame)
        find_source(context, script, frame);
    else if (parts.is_builtin && script->ruby.source < script->ruby.end)
        read_frame(context, script, script->ruby.source, frame);
    if (parts.is_builtin && script->frame <= script->ruby.last_hidden)
        return FRAME_UNSEEN;
    if (has_iseq(frame)) {
        parts.path = excerpt_word(&frame->body, BODY_PATH);
        parts.line = line_of(context, script, frame);
    }
    return keep_record(context, script, &parts);
}

COLD offset_t ruby_take(struct context *context, struct script_walk *script)
{
    struct ruby_frame frame;
    bool is_read = read_frame(context, script, script->frame, &frame);
    bool skips_next = has_iseq(&frame) ? frame.is_handler : script->ruby.skips_method;
    offset_t record = is_read ? FRAME_UNSEEN : 0;
    script->ends_run = has_iseq(&frame) && frame.environment.flags & ENDS_EVALUATOR;
    if (has_iseq(&frame) ? !script->ruby.skips_method : frame.role == ROLE_C)
        record = keep_frame(context, script, &frame);
    script->ruby.skips_method = skips_next;
    script->frame += layout_of(script)->frame_size;
    script->frame = script->frame < script->ruby.end ? script->frame : 0;
    return record;
}
