/* Keeps Ruby's event hooks in step with what the run wants. Each Ractor has hooks of its own, which only one
 * of its threads can change, at a place where Ruby code could run.
 *
 * A new Ruby gets its hooks as it reads its options, and a new Ractor as it opens its standard streams. A
 * running Ruby gets them in a postponed job. Nothing tells the adapter that a run has ended, since tscript
 * may have been killed. The next event finds that out, and asks for the job again. */
#include "runtime/programs/ruby/image/ruby.h"

struct ruby_imports ruby;

void on_start(const struct hooked_call *call);
void on_new_descriptor(const struct hooked_call *call);
void on_new_constant(const struct hooked_call *call);
void on_activity(const struct hooked_call *call);
bool on_activity_is_due;

static const char DESCRIPTION[] = "RUBY_DESCRIPTION";

static uint32_t main_services; /* those that the main Ractor has hooks for */
static void *services_key;     /* under which any other Ractor has the same */
static bool has_jit, has_traced_methods, has_code_to_free, is_retiring;

static bool is_main_ractor(void)
{
    /* An executable that embeds Ruby may have its own copy of the variable, and then this one stays 0. */
    return !ruby.rb_ractor_stdin || !*ruby.rb_stdin || ruby.rb_ractor_stdin() == *ruby.rb_stdin;
}

static uint32_t services_due(void)
{
    return adapter_services() & ~(has_jit ? 0 : SERVICE(RUBY_RESTRAIN_JIT));
}

/* The description ends as in "+YJIT [PLATFORM]". */
static bool is_jit_on(void)
{
    value_t object_class = ruby.rb_path2class("Object");
    ruby_id_t name = ruby.rb_intern(DESCRIPTION);
    volatile value_t description =
        ruby.rb_const_defined_at(object_class, name) ? ruby.rb_const_get_at(object_class, name) : 0;
    for (const char *text = type_of(description) == TYPE_STRING ? ruby.rb_string_value_ptr(&description) : "";
         *text; text++)
        if (text[0] == 'J' && text[1] == 'I' && text[2] == 'T')
            return true;
    return false;
}

static uint32_t method_events(uint32_t services)
{
    return (services * EVENT_CALL & EVENTS_OF_METHODS) |
           (services & SERVICE(RUBY_TRACE_METHODS) ? EVENT_CALL | EVENT_RETURN : 0) |
           (services & SERVICE(RUBY_RESTRAIN_JIT) ? EVENT_C_CALL : 0);
}

static uint32_t raise_events(uint32_t services)
{
    return services & SERVICE(RUBY_RAISE) ? EVENT_RAISE : 0;
}

static uint32_t collector_events(uint32_t services)
{
    return services & RUBY_COLLECTOR_SERVICES
               ? EVENT_GC_START | EVENT_GC_END_MARK | EVENT_GC_END_SWEEP | EVENT_GC_ENTER | EVENT_GC_EXIT
               : 0;
}

static void replace_hook(ruby_hook_t hook, int flags, uint32_t before, uint32_t after)
{
    if (before && before != after)
        ruby.rb_remove_event_hook(hook);
    if (after && before != after) {
        adapter_is_resident = true;
        ruby.rb_add_event_hook2(hook, after, VALUE_ZERO, flags);
    }
}

static void replace_hooks(uint32_t before, uint32_t after)
{
    replace_hook((ruby_hook_t)on_method, HOOK_SAFE, method_events(before), method_events(after));
    replace_hook((ruby_hook_t)on_raise, HOOK_SAFE | HOOK_RAW_ARGUMENT, raise_events(before),
                 raise_events(after));
    replace_hook((ruby_hook_t)on_collector, HOOK_SAFE, collector_events(before), collector_events(after));
    if (method_events(after))
        has_traced_methods = has_code_to_free = true;
}

struct census {
    value_t klass;
    size_t count;
};

static int count_instances(void *start, void *end, size_t stride, void *data)
{
    struct census *census = data;
    for (value_t object = (value_t)start; object < (value_t)end; object += stride)
        census->count += type_of(object) == TYPE_DATA && class_of(object) == census->klass;
    return 0;
}

/* Ractor.count would be exact, but a call of a method can let in an exception from another thread, which a
 * postponed job would swallow. */
static bool has_other_ractors(void)
{
    struct census census = {ruby.rb_ractor_stdin ? ruby.rb_path2class("Ractor") : 0, 0};
    if (census.klass)
        ruby.rb_objspace_each_objects(count_instances, &census);
    return census.count > 1;
}

static void update_other_ractor(void)
{
    uint32_t services = services_due();
    uint32_t before =
        services_key ? (uint32_t)(uintptr_t)ruby.rb_ractor_local_storage_ptr(services_key) : services;
    if (before == services)
        return;
    ruby.rb_ractor_local_storage_ptr_set(services_key, (void *)(uintptr_t)services);
    replace_hooks(before, services);
}

static void update_main_ractor(void)
{
    has_jit = has_jit || (adapter_services() & SERVICE(RUBY_RESTRAIN_JIT) && is_jit_on());
    uint32_t services = services_due();
    uint32_t before = main_services;
    on_activity_is_due = false;
    main_services = services;
    if (!services_key && ruby.rb_ractor_stdin)
        services_key = ruby.rb_ractor_local_storage_ptr_newkey(NULL);
    if (services & SERVICE(RUBY_OBJECT_CREATE) && !allocations_calibrate())
        adapter_fail("this build's allocations cannot be seen, so it has no object__create marker");
    if (!collector_events(before))
        collector_forget_phase();
    replace_hooks(before, services);
}

static void run_job(void *unused)
{
    (void)unused;
    if (!is_main_ractor()) {
        update_other_ractor();
        return;
    }
    uint32_t before = main_services;
    if (is_retiring)
        return;
    update_main_ractor();
    if (main_services & ~before & ~SERVICE(RUBY_OBJECT_CREATE) && has_other_ractors())
        adapter_warn("Ruby lets no hook into a Ractor that has already started, so of those only the main "
                     "one is probed");
    if (has_traced_methods && !method_events(main_services)) {
        has_traced_methods = false;
        if (!has_other_ractors())
            untrace_instructions();
    }
}

void hooks_update_later(void)
{
    adapter_is_resident = true;
    ruby.rb_postponed_job_register_one(0, run_job, NULL);
}

static value_t finish_retiring(value_t unused)
{
    is_retiring = false;
    hooks_update_later();
    return unused;
}

/* YJIT's code is freed here, since an exception passes through an event hook as it should. Meanwhile the job
 * must wait, for it can do its work only when no hook is running. */
void hooks_retire(void)
{
    if (!is_main_ractor()) {
        update_other_ractor();
    } else if (!is_retiring && has_code_to_free && !method_events(services_due())) {
        is_retiring = true;
        has_code_to_free = false;
        ruby.rb_ensure(untrace_free_jit_code, VALUE_ZERO, finish_retiring, VALUE_ZERO);
    } else if (!is_retiring) {
        hooks_update_later();
    }
}

/* Ruby sets the variable when its VM is ready. */
static bool is_ruby_thread(void)
{
    return *ruby.rb_mRubyVMFrozenCore && ruby.ruby_native_thread_p();
}

void on_start(const struct hooked_call *call)
{
    (void)call;
    if (is_ruby_thread())
        update_main_ractor();
}

void on_new_descriptor(const struct hooked_call *call)
{
    (void)call;
    if (is_ruby_thread() && ruby.ruby_thread_has_gvl_p() && !is_main_ractor())
        update_other_ractor();
}

/* Ruby describes itself once it has read its options, and again when the program turns on YJIT. */
void on_new_constant(const struct hooked_call *call)
{
    if (texts_equal((const char *)call->arguments[0], DESCRIPTION) && adapter_services() && is_ruby_thread())
        hooks_update_later();
}

/* A shared native thread that is between two of Ruby's threads still passes for the last one, but has no
 * Ractor to ask about. Only the profilers' function allows for that. */
static bool has_frames(void)
{
    value_t frame;
    return adapter.version < FIRST_WITH_SHARED_THREADS || ruby.rb_profile_frames(0, 1, &frame, NULL) > 0;
}

/* The first thread to see a job runs it, so none but the main Ractor's may be told. */
void adapter_wake(void)
{
    if (adapter.services == SERVICE(RUBY_RESTRAIN_JIT) && !adapter.has_generated_code)
        on_activity_is_due = false;
    else if (is_ruby_thread() && has_frames() && is_main_ractor())
        hooks_update_later();
}

/* Waking does not reach a sleeping thread in Ruby 2.7, or one that shares its native thread with others. Such
 * a thread comes here when it goes on. */
void on_activity(const struct hooked_call *call)
{
    (void)call;
    adapter_wake();
}
