/* Ruby's events, as markers. */
#include "runtime/programs/ruby/image/ruby.h"

_Static_assert(EVENT_CALL << RUBY_METHOD_RETURN == EVENT_RETURN &&
                   EVENT_CALL << RUBY_CMETHOD_ENTRY == EVENT_C_CALL &&
                   EVENT_CALL << RUBY_CMETHOD_RETURN == EVENT_C_RETURN && RUBY_METHOD_ENTRY == 0,
               "the markers are in the order of their events");

void on_method(uint32_t event, value_t data, value_t self, ruby_id_t name, value_t owner)
{
    (void)data, (void)self;
    unsigned marker = (unsigned)__builtin_ctz(event / EVENT_CALL);
    uint32_t services = adapter_services();
    if (!(services & SERVICE(marker))) {
        bool is_of_ruby = event & (EVENT_CALL | EVENT_RETURN);
        if (!(services & SERVICE(is_of_ruby ? RUBY_TRACE_METHODS : RUBY_RESTRAIN_JIT)))
            hooks_retire();
        return;
    }
    /* The event of a method that is written in Ruby leaves these to be found in its frame. */
    if (!owner && (!ruby.rb_frame_method_id_and_class(&name, &owner) || !owner))
        return;
    volatile value_t held;
    const char *classname = adapter_wants_operand(marker, 0) ? owner_name(owner, &held) : "";
    const char *methodname = adapter_wants_operand(marker, 1) ? method_name(name) : "";
    struct position at = position_for(marker, 2);
    if (marker == RUBY_CMETHOD_ENTRY)
        STAP_PROBE4(ruby, cmethod__entry, classname, methodname, at.file, at.line);
    else if (marker == RUBY_CMETHOD_RETURN)
        STAP_PROBE4(ruby, cmethod__return, classname, methodname, at.file, at.line);
    else if (marker == RUBY_METHOD_ENTRY)
        STAP_PROBE4(ruby, method__entry, classname, methodname, at.file, at.line);
    else
        STAP_PROBE4(ruby, method__return, classname, methodname, at.file, at.line);
    held = 0;
}

void on_raise(value_t data, void *argument)
{
    (void)data;
    if (!(adapter_services() & SERVICE(RUBY_RAISE))) {
        hooks_retire();
        return;
    }
    volatile value_t held;
    const char *classname =
        class_name(ruby.rb_class_real(class_of(ruby.rb_tracearg_raised_exception(argument))), &held);
    struct position at = position_for(RUBY_RAISE, 1);
    STAP_PROBE3(ruby, raise, classname, at.file, at.line);
    held = 0;
}

/* The collector works in steps, between which the program runs. As in a Ruby with markers, the mark markers
 * enclose the first step of marking, and the sweep markers each step of sweeping. One thread collects at a
 * time. */
static struct {
    bool is_marking, is_sweeping; /* in this step */
    bool has_more_to_sweep;
} phase;

void collector_forget_phase(void)
{
    phase.is_marking = phase.is_sweeping = phase.has_more_to_sweep = false;
}

__attribute__((noinline)) static void set_marking(bool is_marking)
{
    if (is_marking && !phase.is_marking)
        STAP_PROBE(ruby, gc__mark__begin);
    else if (!is_marking && phase.is_marking)
        STAP_PROBE(ruby, gc__mark__end);
    phase.is_marking = is_marking;
}

__attribute__((noinline)) static void set_sweeping(bool is_sweeping)
{
    if (is_sweeping && !phase.is_sweeping)
        STAP_PROBE(ruby, gc__sweep__begin);
    else if (!is_sweeping && phase.is_sweeping)
        STAP_PROBE(ruby, gc__sweep__end);
    phase.is_sweeping = is_sweeping;
}

void on_collector(uint32_t event, value_t data, value_t self, ruby_id_t name, value_t owner)
{
    (void)data, (void)self, (void)name, (void)owner;
    if (!(adapter_services() & RUBY_COLLECTOR_SERVICES)) {
        collector_forget_phase();
        hooks_update_later();
        return;
    }
    if (event != EVENT_GC_ENTER && event != EVENT_GC_EXIT)
        phase.has_more_to_sweep = event == EVENT_GC_END_MARK;
    if (event == EVENT_GC_START)
        set_sweeping(false);
    set_marking(event == EVENT_GC_START);
    set_sweeping(phase.has_more_to_sweep && event != EVENT_GC_EXIT);
}
