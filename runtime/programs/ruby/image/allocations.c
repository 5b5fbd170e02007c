/* object__create. Ruby's own marker is for the objects that a class's allocator makes, as in `new`,
 * `allocate` and `dup`. No event says just that: the one for new objects also comes for every literal and
 * internal one. So this hooks rb_get_alloc_func(), which Ruby calls just before its marker. It has other
 * callers too, which are told apart by their address. */
#include "runtime/programs/ruby/image/ruby.h"

enum {
    /* Whatever has a copy of the allocating code lies together, in one source file. */
    LONGEST_ALLOCATING_CODE = 1 << 14,
    CALLER_SLACK = 256, /* from the start of a function to its call */
};

static struct {
    uint64_t low, high;
} callers;

static bool is_calibrating;

static void add_caller(uint64_t low, uint64_t high)
{
    callers.low = !callers.low || low < callers.low ? low : callers.low;
    callers.high = high > callers.high ? high : callers.high;
}

bool allocations_calibrate(void)
{
    if (!callers.low) {
        value_t object_class = ruby.rb_path2class("Object");
        is_calibrating = true;
        ruby.rb_obj_alloc(object_class);
        is_calibrating = false;
    }
    if (!callers.low)
        return false;
    add_caller((uint64_t)ruby.rb_obj_dup, (uint64_t)ruby.rb_obj_dup);
    add_caller((uint64_t)ruby.rb_class_new_instance, (uint64_t)ruby.rb_class_new_instance + CALLER_SLACK);
    return callers.high - callers.low <= LONGEST_ALLOCATING_CODE;
}

void on_allocator_lookup(const struct hooked_call *call);

void on_allocator_lookup(const struct hooked_call *call)
{
    value_t klass = call->arguments[0];
    if (is_calibrating && !callers.low)
        add_caller(call->return_address, call->return_address);
    /* Without an allocator, Ruby goes on to raise an error. */
    if (is_calibrating || call->return_address < callers.low || call->return_address > callers.high ||
        !(adapter_services() & SERVICE(RUBY_OBJECT_CREATE)) || !ruby.rb_get_alloc_func(klass))
        return;
    volatile value_t held;
    const char *classname = adapter_wants_operand(RUBY_OBJECT_CREATE, 0) ? class_name(klass, &held) : "";
    struct position at = position_for(RUBY_OBJECT_CREATE, 1);
    STAP_PROBE3(ruby, object__create, classname, at.file, at.line);
    held = 0;
}
