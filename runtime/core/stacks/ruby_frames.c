/* Ruby's frames, as its vm_core.h lays them out and as caller_locations reports them.
 *
 * Each fiber has an *execution context* with an array of control frames, the innermost first. A frame runs
 * either an *iseq*, which is compiled Ruby, or a method written in C. Both have an *environment*, whose flags
 * say which, and which leads to the method's entry. */
#include "runtime/core/format.h"
#include "runtime/core/stacks/script_frames.h"

enum {
    WORD = 8,
    MOST_THREADS = 1 << 14,
    MOST_LOCALS = 256,
    MOST_NESTING = 1 << 10,

    TYPE_MASK = 0x1f, /* of an object's flags */
    TYPE_CLASS = 2,
    TYPE_MODULE = 3,
    TYPE_STRING = 5,
    TYPE_ARRAY = 7,
    STRING_IS_APART = 1 << 13,
    STRING_LENGTH_SHIFT = 14,
    STRING_LENGTH_MASK = 0x1f,
    ARRAY_IS_INSIDE = 1 << 13,
    CLASS_IS_SINGLETON = 1 << 13,
    OBJECT_CONTENTS = 16,
    ARRAY_ITEMS = 32,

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
    BODY_PATH = 64,
    BODY_LABEL = 80,
    BODY_FIRST_LINE = 88,
    TRACES_AS_C = 8, /* of its attributes */

    LAST_OPERATOR = 1 << 10, /* the ids of operators are far below this, and all others far above */
    ID_SCOPE_BITS = 4,
    NAMES_IN_LIST = 512,

    FIRST_WITH_WIDE_OBJECTS = 302,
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

struct execution_context {
    uint64_t stack, words, first_frame;
};

struct control_frame {
    uint64_t pc, sp, iseq, self, environment;
};

enum role {
    ROLE_NONE,
    ROLE_SOURCE,
    ROLE_C,
    ROLE_INTERNAL, /* written in Ruby, but shown as if it were in C */
};

struct ruby_frame {
    struct control_frame control;
    uint64_t flags, body;
    uint64_t role;
    bool is_handler; /* a rescue or an ensure, which from 3.4 on stands for the frame that it is in */
};

struct span {
    uint64_t start, length;
};

static inline struct ruby_layout *layout_of(const struct script_walk *script)
{
    return &((struct interpreter_layout *)region_at(script->layout))->ruby;
}

static inline uint64_t version_of(const struct script_walk *script)
{
    return interpreter_of(script)->version;
}

/* ---- Objects ---- */

/* 0 for nil, a number and the like. */
static inline uint64_t flags_of(struct context *context, uint64_t object)
{
    return object > WORD && object % WORD == 0 ? target_word(context, object) : 0;
}

/* 0 if it is no array. */
static COLD uint64_t item_of(struct context *context, uint64_t array, uint64_t index)
{
    uint64_t flags = flags_of(context, array);
    if ((flags & TYPE_MASK) != TYPE_ARRAY)
        return 0;
    uint64_t items =
        flags & ARRAY_IS_INSIDE ? array + OBJECT_CONTENTS : target_word(context, array + ARRAY_ITEMS);
    return target_word(context, items + index * WORD);
}

static COLD bool find_bytes(struct context *context, const struct script_walk *script, uint64_t string,
                            struct span *bytes)
{
    struct {
        uint64_t flags, class, length, apart;
    } head;
    if (string <= WORD || string % WORD || !platform_read(context, SPACE_USER, &head, string, sizeof head))
        return false;
    if (head.flags & STRING_IS_APART)
        *bytes = (struct span){head.apart, head.length};
    else if (version_of(script) >= FIRST_WITH_WIDE_OBJECTS)
        *bytes = (struct span){string + OBJECT_CONTENTS + WORD, head.length};
    else
        *bytes =
            (struct span){string + OBJECT_CONTENTS, head.flags >> STRING_LENGTH_SHIFT & STRING_LENGTH_MASK};
    return (head.flags & TYPE_MASK) == TYPE_STRING;
}

static COLD bool read_bytes(struct context *context, const struct script_walk *script, char *into,
                            uint64_t address, uint64_t count)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t distance = address - script->start - at->constants;
    if (platform_read(context, SPACE_USER, into, address, count))
        return true;
    if (!at->constants_copy || distance >= at->constants_size)
        return false;
    for (uint64_t i = 0; i < count; i++)
        into[i] = *(const char *)region_at(at->constants_copy + distance + i);
    return true;
}

/* Its first bytes as a number. There may be a word of them. */
static COLD uint64_t bytes_of(struct context *context, const struct script_walk *script, uint64_t string,
                              uint64_t count)
{
    struct span bytes;
    uint64_t word = 0;
    return find_bytes(context, script, string, &bytes) && bytes.length >= count &&
                   read_bytes(context, script, (char *)&word, bytes.start, count)
               ? word
               : 0;
}

/* Appends it to the frame's texts, up to a total of `limit` bytes. */
static COLD bool add_string(struct context *context, const struct script_walk *script, uint64_t string,
                            uint64_t limit)
{
    struct string *texts = frame_texts(context);
    struct span bytes;
    if (!find_bytes(context, script, string, &bytes))
        return false;
    uint64_t count = smaller(bytes.length, limit - smaller(texts->length, limit));
    char *end = texts->bytes + texts->length;
    texts->length += count;
    return !count || read_bytes(context, script, end, bytes.start, count);
}

/* The variable has an array of arrays, in which a name and its symbol take turns. */
static COLD uint64_t look_up_name(struct context *context, uint64_t variable, uint64_t id)
{
    uint64_t serial = id > LAST_OPERATOR ? id >> ID_SCOPE_BITS : id;
    uint64_t list = item_of(context, target_word(context, variable), serial / NAMES_IN_LIST);
    return item_of(context, list, serial % NAMES_IN_LIST * 2);
}

/* The right variable is the one by which the id '+' is named "+". */
static COLD uint64_t name_of(struct context *context, const struct script_walk *script, uint64_t id)
{
    struct ruby_layout *at = layout_of(script);
    for (uint64_t i = 0; !LOAD_ACQUIRE(at->symbols) && i < RUBY_SYMBOL_CANDIDATES; i++) {
        uint32_t candidate = at->symbol_candidates[i];
        if (candidate &&
            bytes_of(context, script, look_up_name(context, script->start + candidate, '+'), 1) == '+')
            STORE_RELEASE(at->symbols, candidate);
    }
    uint64_t symbols = LOAD_ACQUIRE(at->symbols);
    return symbols ? look_up_name(context, script->start + symbols, id) : 0;
}

/* ---- Threads ---- */

static COLD bool is_in_use(struct context *context, const struct script_walk *script, uint64_t candidate)
{
    const struct ruby_layout *at = layout_of(script);
    struct execution_context head;
    return candidate > WORD && candidate % WORD == 0 &&
           platform_read(context, SPACE_USER, &head, candidate, sizeof head) && head.stack &&
           head.words <= UINT32_MAX && head.first_frame - head.stack < head.words * WORD &&
           target_word(context, target_word(context, candidate + at->context_thread) + at->thread_context) ==
               candidate;
}

static COLD uint64_t find_among_locals(struct context *context, const struct script_walk *script)
{
    struct ruby_layout *at = layout_of(script);
    uint64_t locals = thread_variable_address(context, &at->locals, script->start);
    for (uint64_t i = 0;
         locals && !LOAD_ACQUIRE(at->context_word) && i < smaller(at->local_words, MOST_LOCALS); i++)
        if (is_in_use(context, script, target_word(context, locals + i * WORD)))
            STORE_RELEASE(at->context_word, (uint32_t)i + 1);
    uint64_t word = LOAD_ACQUIRE(at->context_word);
    return locals && word ? target_word(context, locals + (word - 1) * WORD) : 0;
}

/* A thread starts with its link. The ring also has a head, which is no thread. */
static COLD uint64_t find_in_ring(struct context *context, const struct script_walk *script)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t own = platform_thread_pointer(context);
    uint64_t running = own ? target_word(context, script->start + at->running_context) : 0;
    uint64_t first = running ? target_word(context, running + at->context_thread) : 0;
    for (uint64_t i = 0, thread = first; thread && (!i || thread != first) && i < MOST_THREADS; i++) {
        if (target_word(context, thread + at->thread_id) == own)
            return target_word(context, thread + at->thread_context);
        thread = target_word(context, thread);
    }
    return 0;
}

/* The outermost frame is there only to hold the others. */
COLD void ruby_start(struct context *context, struct script_walk *script)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t found = at->running_context ? find_in_ring(context, script) : find_among_locals(context, script);
    struct execution_context head;
    if (!found || !platform_read(context, SPACE_USER, &head, found, sizeof head) || !head.stack)
        return;
    script->ruby.end = head.stack + head.words * WORD - at->frame_size;
    script->ruby.source = 0;
    script->ruby.skips_method = false;
    script->frame =
        head.first_frame >= head.stack && head.first_frame < script->ruby.end ? head.first_frame : 0;
}

/* ---- Frames ---- */

static COLD uint64_t path_of(struct context *context, uint64_t body)
{
    uint64_t path = target_word(context, body + BODY_PATH);
    uint64_t first = item_of(context, path, 0);
    return first ? first : path;
}

static inline uint64_t type_of(struct context *context, uint64_t body)
{
    return target_number(context, body, sizeof(uint32_t));
}

static inline bool is_internal(struct context *context, const struct script_walk *script, uint64_t body)
{
    const uint64_t start = 0x616e7265746e693c; /* of "<internal:" */
    if (version_of(script) >= FIRST_THAT_HIDES_INTERNALS)
        return bytes_of(context, script, path_of(context, body), WORD) == start;
    return target_number(context, body + layout_of(script)->body_attributes, 1) & TRACES_AS_C;
}

/* Compiled code sets a frame's pc only when it calls out. */
static COLD bool read_frame(struct context *context, const struct script_walk *script, uint64_t address,
                            struct ruby_frame *frame)
{
    frame->role = ROLE_NONE;
    frame->is_handler = false;
    if (!platform_read(context, SPACE_USER, &frame->control, address, sizeof frame->control))
        return false;
    frame->flags = target_word(context, frame->control.environment);
    uint64_t magic = frame->flags & MAGIC_MASK;
    if (magic == MAGIC_C)
        frame->role = ROLE_C;
    else if (frame->control.iseq && (frame->control.pc || magic == MAGIC_METHOD || magic == MAGIC_BLOCK))
        frame->role = ROLE_SOURCE;
    if (frame->role != ROLE_SOURCE)
        return frame->flags;
    frame->body = target_word(context, frame->control.iseq + ISEQ_BODY);
    if (frame->body && version_of(script) >= FIRST_WITH_OWNERS) {
        uint64_t type = type_of(context, frame->body);
        frame->is_handler = type == ISEQ_RESCUE || type == ISEQ_ENSURE;
        frame->role = is_internal(context, script, frame->body) ? ROLE_INTERNAL : ROLE_SOURCE;
    }
    return frame->body;
}

/* How many entries of the table of lines start at or before a position. The first 54 positions have their
 * counts in fields of 7 bits. Then come blocks of 512: the count before it, the counts before each of its
 * words but the first in fields of 9 bits, and a bit for each position. */
static COLD uint64_t count_entries(struct context *context, uint64_t index, uint64_t position)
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

static COLD uint64_t line_of(struct context *context, const struct script_walk *script,
                             const struct ruby_frame *frame)
{
    struct {
        uint32_t type, size;
        uint64_t start;
    } code;
    struct {
        uint64_t entries, unused;
        uint32_t count;
        uint64_t index;
    } lines;
    const struct ruby_layout *at = layout_of(script);
    if (!platform_read(context, SPACE_USER, &code, frame->body, sizeof code) ||
        !platform_read(context, SPACE_USER, &lines, frame->body + at->body_lines, sizeof lines) ||
        !lines.count)
        return 0;
    uint64_t next = (frame->control.pc - code.start) / WORD;
    if (next > code.size) {
        uint64_t first = target_number(context, frame->body + BODY_FIRST_LINE, sizeof(uint32_t));
        return version_of(script) >= FIRST_WITH_WIDE_OBJECTS ? first : first >> 1;
    }
    uint64_t count = lines.count == 1 ? 1 : count_entries(context, lines.index, next - !!next);
    return count - 1 < lines.count
               ? target_number(context, lines.entries + (count - 1) * at->line_entry_size, sizeof(uint32_t))
               : 0;
}

/* ---- Labels ---- */

/* Below an environment lie the way to the one around it, and its method's entry if it has one. The special
 * variables, such as $~, may take that place and keep the entry. */
static COLD uint64_t method_of(struct context *context, uint64_t environment)
{
    struct {
        uint64_t method, outer, flags;
    } head;
    for (uint64_t i = 0; i < MOST_NESTING; i++) {
        if (!platform_read(context, SPACE_USER, &head, environment - 2 * (uint64_t)WORD, sizeof head))
            break;
        if ((flags_of(context, head.method) & INTERNAL_MASK) == INTERNAL_VARIABLES)
            head.method = target_word(context, head.method + VARIABLES_METHOD);
        if ((flags_of(context, head.method) & INTERNAL_MASK) == INTERNAL_METHOD)
            return head.method;
        if (head.flags & ENVIRONMENT_IS_OUTERMOST)
            break;
        environment = head.outer & ~(uint64_t)ENVIRONMENT_TAG_BITS;
    }
    return 0;
}

/* "Class#" or "Class.", unless the class has no lasting name. */
static COLD void add_owner(struct context *context, const struct script_walk *script, uint64_t method)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t limit = core_settings.string_limit / 2;
    uint64_t owner = method ? target_word(context, method + METHOD_OWNER) : 0;
    bool is_singleton =
        (flags_of(context, owner) & (TYPE_MASK | CLASS_IS_SINGLETON)) == (TYPE_CLASS | CLASS_IS_SINGLETON);
    owner = is_singleton ? target_word(context, owner + at->class_attached) : owner;
    uint64_t type = flags_of(context, owner) & TYPE_MASK;
    if ((type == TYPE_CLASS || type == TYPE_MODULE) &&
        target_number(context, owner + at->class_is_named, 1) & 1 &&
        add_string(context, script, target_word(context, owner + at->class_path), limit - 1))
        format_byte(frame_texts(context), limit, is_singleton ? '.' : '#');
}

static COLD void add_block_prefix(struct context *context, uint64_t depth)
{
    struct string *texts = frame_texts(context);
    string_append_bytes(texts, "block (", depth > 1 ? sizeof "block (" - 1 : sizeof "block" - 1);
    if (depth > 1) {
        format_long(texts, core_settings.string_limit, 'u', 0, NO_PRECISION, (int64_t)depth);
        string_append_bytes(texts, " levels)", sizeof " levels)" - 1);
    }
    string_append_bytes(texts, " in ", sizeof " in " - 1);
}

/* From 3.4 on, a block is named after the code around it, as that is named now. */
static COLD bool add_label(struct context *context, const struct script_walk *script,
                           const struct ruby_frame *frame)
{
    uint64_t limit = core_settings.string_limit / 2;
    bool has_owners = version_of(script) >= FIRST_WITH_OWNERS;
    uint64_t method =
        has_owners || frame->role == ROLE_C ? method_of(context, frame->control.environment) : 0;
    if (method && frame->role != ROLE_SOURCE) {
        uint64_t id =
            target_word(context, target_word(context, method + METHOD_DEFINITION) + DEFINITION_NAME);
        add_owner(context, script, has_owners ? method : 0);
        return add_string(context, script, name_of(context, script, id), limit);
    }
    if (frame->role == ROLE_C)
        return false;
    uint64_t body = frame->body;
    uint64_t depth = 0;
    uint64_t type = 0;
    for (uint64_t i = 0; has_owners && i < MOST_NESTING; i++) {
        type = type_of(context, body);
        bool is_inner =
            type == ISEQ_BLOCK || type == ISEQ_PLAIN || (type >= ISEQ_RESCUE && type <= ISEQ_EVAL);
        uint64_t parent = is_inner ? target_word(context, body + layout_of(script)->body_parent) : 0;
        if (!parent)
            break;
        depth += type == ISEQ_BLOCK;
        body = target_word(context, parent + ISEQ_BODY);
    }
    if (depth)
        add_block_prefix(context, depth);
    if (type == ISEQ_METHOD)
        add_owner(context, script, method);
    return add_string(context, script, target_word(context, body + BODY_LABEL), limit);
}

/* ---- The walk ---- */

/* Looks for the frame whose file and line a built-in method has. From 4.0 on, what an internal method has
 * called on the way there is hidden. */
static COLD void find_source(struct context *context, struct script_walk *script)
{
    uint64_t size = layout_of(script)->frame_size;
    struct ruby_frame frame;
    bool skips = script->ruby.skips_method;
    uint64_t address = script->frame;
    script->ruby.last_hidden = 0;
    for (uint64_t i = 0; address < script->ruby.end && i < MOST_NESTING; i++, address += size) {
        if (!read_frame(context, script, address, &frame) || (frame.role == ROLE_SOURCE && !skips))
            break;
        if (frame.role == ROLE_INTERNAL && !skips && version_of(script) >= FIRST_THAT_HIDES_INTERNALS)
            script->ruby.last_hidden = address - size;
        skips = frame.role == ROLE_SOURCE || frame.role == ROLE_INTERNAL ? frame.is_handler : skips;
    }
    script->ruby.source = address;
}

static COLD offset_t keep_frame(struct context *context, struct script_walk *script, struct ruby_frame *frame)
{
    struct string *texts = frame_texts(context);
    bool is_builtin = frame->role != ROLE_SOURCE;
    if (is_builtin && script->ruby.source <= script->frame)
        find_source(context, script);
    if (is_builtin && script->frame <= script->ruby.last_hidden)
        return FRAME_UNSEEN;
    texts->length = 0;
    if (!add_label(context, script, frame))
        return 0;
    uint64_t name_length = texts->length;
    format_byte(texts, core_settings.string_limit, '\0');
    if (is_builtin && script->ruby.source < script->ruby.end)
        read_frame(context, script, script->ruby.source, frame);
    bool has_source = frame->role == ROLE_SOURCE || frame->role == ROLE_INTERNAL;
    if (has_source && !add_string(context, script, path_of(context, frame->body), core_settings.string_limit))
        return 0;
    string_finish(texts);
    return frame_keep(context, is_builtin ? FRAME_RUBY_BUILTIN : FRAME_RUBY, name_length,
                      has_source ? line_of(context, script, frame) : 0);
}

COLD offset_t ruby_take(struct context *context, struct script_walk *script)
{
    struct ruby_frame frame;
    bool is_read = read_frame(context, script, script->frame, &frame);
    bool has_iseq = frame.role == ROLE_SOURCE || frame.role == ROLE_INTERNAL;
    bool skips_next = has_iseq ? frame.is_handler : script->ruby.skips_method;
    offset_t record = is_read ? FRAME_UNSEEN : 0;
    script->ends_run = has_iseq && frame.flags & ENDS_EVALUATOR;
    if (is_read && (has_iseq ? !script->ruby.skips_method : frame.role == ROLE_C))
        record = keep_frame(context, script, &frame);
    script->ruby.skips_method = skips_next;
    script->frame += layout_of(script)->frame_size;
    script->frame = script->frame < script->ruby.end ? script->frame : 0;
    return record;
}
