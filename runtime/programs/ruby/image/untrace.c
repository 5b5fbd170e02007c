/* Giving Ruby its speed back after a hook on methods.
 *
 * For such a hook, Ruby replaces instructions with their tracing forms, such as `opt_plus` with
 * `trace_opt_plus`, and it never changes them back. A loop of calls then stays twice as slow, and more than
 * ten times with YJIT, which cannot compile those forms. Ruby exports no way to undo this, so the adapter
 * does it. That takes two private things, each of which is found by an experiment in the running process:
 *
 * - The table of instructions. Code is a list of their addresses, with their operands in between. The table
 *   has the plain forms and then, in the same order, the tracing ones.
 * - The mask of all events that were ever enabled. Ruby takes code to be prepared for those, so if it kept
 *   ours, the program's own TracePoint would never fire.
 *
 * If either cannot be found, everything stays as a TracePoint would leave it. */
#include "runtime/programs/ruby/image/ruby.h"

enum {
    NEWEST_KNOWN_RUBY = 400, /* in which the next two structs start like this */
    INTERNAL_KIND_SHIFT = 12,
    INTERNAL_KIND_MASK = 0xf,
    INTERNAL_KIND_CODE = 7,
    EVENTS_OF_INSTRUCTIONS = 0x3437f, /* all that make Ruby replace one */
    EVENTS_OF_SAMPLES = 0x31f,        /* lines, classes, methods and blocks */
    SAMPLE_WORDS = 64,
    MOST_INSTRUCTIONS = 256,
    FORM_SLOTS = 4 * MOST_INSTRUCTIONS,
};

#define EVENT_UNASSIGNED (UINT32_C(1) << 31)

struct iseq_body {
    uint32_t type, size;
    value_t *code;
};

struct iseq {
    value_t flags, wrapper;
    const struct iseq_body *body;
};

static uint32_t *ever_enabled;
static bool knows_forms;
static struct form {
    value_t tracing, plain;
} forms[FORM_SLOTS];

static void ignore_event(void)
{
}

/* Ruby works out afresh what its hooks need. */
static void pass_hook(uint32_t events)
{
    ruby.rb_add_event_hook2(ignore_event, events, VALUE_ZERO, HOOK_SAFE);
    ruby.rb_remove_event_hook(ignore_event);
}

/* The one variable in which a passing hook leaves its event. */
static uint32_t *find_ever_enabled(void)
{
    volatile uint32_t *variables = (uint32_t *)adapter.data_start;
    size_t count = adapter.data_size / sizeof *variables;
    uint32_t *before = ruby.ruby_xmalloc(adapter.data_size);
    for (size_t i = 0; i < count; i++)
        before[i] = variables[i];
    pass_hook(EVENT_UNASSIGNED);
    size_t found = 0;
    size_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (before[i] & EVENTS_OF_METHODS && !(before[i] & EVENT_UNASSIGNED) &&
            variables[i] == (before[i] | EVENT_UNASSIGNED)) {
            found++;
            last = i;
        }
    }
    ruby.ruby_xfree(before);
    return found == 1 ? (uint32_t *)adapter.data_start + last : NULL;
}

static const struct iseq *code_in(value_t object)
{
    const struct iseq *iseq = (const struct iseq *)object;
    return type_of(object) == TYPE_INTERNAL &&
                   (iseq->flags >> INTERNAL_KIND_SHIFT & INTERNAL_KIND_MASK) == INTERNAL_KIND_CODE &&
                   iseq->body && iseq->body->code
               ? iseq
               : NULL;
}

/* Both forms of one instruction, and where it is. */
struct sample {
    struct form form;
    const struct iseq *iseq;
    size_t position;
};

static int take_sample(void *start, void *end, size_t stride, void *data)
{
    for (value_t object = (value_t)start; object < (value_t)end; object += stride) {
        const struct iseq *iseq = code_in(object);
        if (!iseq || iseq->body->size > SAMPLE_WORDS)
            continue;
        size_t size = iseq->body->size;
        volatile value_t before[SAMPLE_WORDS];
        for (size_t i = 0; i < size; i++)
            before[i] = iseq->body->code[i];
        ruby.rb_iseq_trace_set(iseq, *ever_enabled | EVENTS_OF_SAMPLES);
        for (size_t i = 0; i < size; i++) {
            if (iseq->body->code[i] != before[i]) {
                *(struct sample *)data = (struct sample){{iseq->body->code[i], before[i]}, iseq, i};
                return 1;
            }
        }
    }
    return 0;
}

static struct form *form_slot(value_t tracing)
{
    size_t slot = tracing / 2 % FORM_SLOTS;
    while (forms[slot].tracing && forms[slot].tracing != tracing)
        slot = (slot + 1) % FORM_SLOTS;
    return &forms[slot];
}

/* The sample's two forms are one table length apart. Its number then says where the table starts. */
static bool learn_forms(void)
{
    struct sample sample = {0};
    ruby.rb_objspace_each_objects(take_sample, &sample);
    if (!sample.iseq)
        return false;
    size_t number = ruby.rb_iseq_original_iseq(sample.iseq)[sample.position];
    const value_t *words = (const value_t *)adapter.data_start;
    size_t count = adapter.data_size / sizeof *words;
    for (size_t at = 0; at < count; at++) {
        for (size_t length = 1; words[at] == sample.form.plain && length <= MOST_INSTRUCTIONS; length++) {
            size_t start = at - number % length;
            if (start > at || start + 2 * length > count || words[at + length] != sample.form.tracing)
                continue;
            for (size_t i = start; i < start + length; i++)
                *form_slot(words[i + length]) = (struct form){words[i + length], words[i]};
            return true;
        }
    }
    return false;
}

/* Ruby then puts back the tracing forms that the program's own hooks need. */
static int make_plain(void *start, void *end, size_t stride, void *unused)
{
    (void)unused;
    for (value_t object = (value_t)start; object < (value_t)end; object += stride) {
        const struct iseq *iseq = code_in(object);
        for (size_t i = 0; iseq && i < iseq->body->size; i++) {
            value_t plain = form_slot(iseq->body->code[i])->plain;
            if (plain)
                iseq->body->code[i] = plain;
        }
        if (iseq)
            ruby.rb_iseq_trace_set(iseq, *ever_enabled & EVENTS_OF_INSTRUCTIONS);
    }
    return 0;
}

void untrace_instructions(void)
{
    if (adapter.version > NEWEST_KNOWN_RUBY || !ruby.rb_iseq_trace_set || !ruby.rb_iseq_original_iseq)
        return;
    ever_enabled = ever_enabled ? ever_enabled : find_ever_enabled();
    knows_forms = knows_forms || (ever_enabled && learn_forms());
    if (!knows_forms)
        return;
    /* This makes any JIT drop what it compiled for tracing. */
    pass_hook(EVENT_C_CALL);
    *ever_enabled &= ~(uint32_t)EVENTS_OF_METHODS;
    ruby.rb_objspace_each_objects(make_plain, NULL);
    pass_hook(EVENT_UNASSIGNED);
    *ever_enabled &= ~EVENT_UNASSIGNED;
}

/* YJIT has a budget of memory, and dropped code goes on counting against it. */
value_t untrace_free_jit_code(value_t unused)
{
    value_t machine = ruby.rb_path2class("RubyVM");
    ruby_id_t name = ruby.rb_intern("YJIT");
    if (ruby.rb_const_defined_at(machine, name))
        ruby.rb_check_funcall(ruby.rb_const_get_at(machine, name), ruby.rb_intern("code_gc"), 0, NULL);
    return unused;
}
