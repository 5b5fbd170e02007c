/* The Ruby adapter. One build serves every Ruby from 2.7, so it takes nothing from Ruby's headers, and knows
 * only what all of those versions share. */
#pragma once

#include "runtime/programs/image/adapter.h"
#include "runtime/programs/ruby/interface.h"

typedef uintptr_t value_t;   /* Ruby's VALUE */
typedef uintptr_t ruby_id_t; /* its ID */
typedef void (*ruby_hook_t)(void);
struct iseq;

struct ruby_imports {
    RUBY_IMPORTS(IMPORT_FIELD)
};

extern struct ruby_imports ruby __asm__("adapter_imports");

/* The start of every object on the heap. */
struct ruby_object {
    value_t flags, klass;
};

enum ruby_type {
    TYPE_IMMEDIATE = 0,
    TYPE_CLASS = 0x02,
    TYPE_MODULE = 0x03,
    TYPE_STRING = 0x05,
    TYPE_DATA = 0x0c,
    TYPE_INTERNAL = 0x1a, /* T_IMEMO */
    TYPE_INCLUDED = 0x1c, /* T_ICLASS, a module's place among a class's ancestors */
    TYPE_MASK = 0x1f,
};

enum ruby_event {
    EVENT_CALL = 0x8,
    EVENT_RETURN = 0x10,
    EVENT_C_CALL = 0x20,
    EVENT_C_RETURN = 0x40,
    EVENT_RAISE = 0x80,
    EVENT_GC_START = 0x400000,
    EVENT_GC_END_MARK = 0x800000,
    EVENT_GC_END_SWEEP = 0x1000000,
    EVENT_GC_ENTER = 0x2000000,
    EVENT_GC_EXIT = 0x4000000,
    EVENTS_OF_METHODS = EVENT_CALL | EVENT_RETURN | EVENT_C_CALL | EVENT_C_RETURN,
};

enum {
    HOOK_SAFE = 1,
    HOOK_RAW_ARGUMENT = 4,
    VALUE_ZERO = 1, /* the integer 0, for a hook's data */
};

static inline enum ruby_type type_of(value_t value)
{
    /* nil is 4 or 8, by version. */
    return value % sizeof value || value <= sizeof value
               ? TYPE_IMMEDIATE
               : (enum ruby_type)(((const struct ruby_object *)value)->flags & TYPE_MASK);
}

static inline value_t class_of(value_t object)
{
    return ((const struct ruby_object *)object)->klass;
}

/* hooks.c: keeping Ruby's event hooks in step with the run */
/* For an event hook that the run has no use for. */
void hooks_retire(void);
/* Safe anywhere in a thread of Ruby's. The hooks are put right at its next check for interrupts. */
void hooks_update_later(void);

/* events.c: the event hooks */
void on_method(uint32_t event, value_t data, value_t self, ruby_id_t name, value_t owner);
void on_raise(value_t data, void *argument);
void on_collector(uint32_t event, value_t data, value_t self, ruby_id_t name, value_t owner);
void collector_forget_phase(void);

/* allocations.c. False if this build's allocations cannot be seen. */
bool allocations_calibrate(void);

/* names.c. `name` keeps the text from the collector for as long as it is on the stack. */
const char *class_name(value_t klass, volatile value_t *name);
/* As Ruby's own markers name it: a class's singleton class has the name of that class. */
const char *owner_name(value_t owner, volatile value_t *name);
const char *method_name(ruby_id_t id);

struct position {
    const char *file;
    int line;
};

/* For a marker whose arguments `first` and the next are the file and the line. */
static inline struct position position_for(unsigned marker, unsigned first)
{
    const char *file = adapter_wants_operand(marker, first) ? ruby.rb_sourcefile() : NULL;
    return (struct position){file ? file : "",
                             adapter_wants_operand(marker, first + 1) ? ruby.rb_sourceline() : 0};
}

/* untrace.c: giving Ruby its speed back */
/* Has YJIT free its code, which was made for tracing or is about to be. It runs Ruby code, so it may raise.
 */
value_t untrace_free_jit_code(value_t unused);
/* No event hook may be running, and this must be the only Ractor. */
void untrace_instructions(void);
