/* What each version of Ruby needs from its adapter. */
#include <stdlib.h>
#include <string.h>

#include "runtime/programs/interpreter.h"
#include "runtime/programs/ruby/interface.h"

enum {
    OLDEST = 207,
    FIRST_WITH_RACTORS = 300,
    FIRST_WITH_YJIT = 301,
    FIRST_THAT_KEEPS_NAMES = 303,
};

static const char *const MARKERS[] = {RUBY_MARKERS(MARKER_ROW)};
static const struct import IMPORTS[] = {RUBY_IMPORTS(IMPORT_ROW)};

static uint32_t version_of(const struct elf_file *file)
{
    uint64_t address = elf_file_export(file, "ruby_version");
    size_t available;
    const char *text = address ? (const char *)elf_file_bytes_at(file, address, &available) : NULL;
    if (!text || !memchr(text, '\0', available) || !elf_file_export(file, "ruby_init"))
        return 0;
    char *rest;
    unsigned long major = strtoul(text, &rest, 10);
    return *rest == '.' ? (uint32_t)(major * 100 + strtoul(rest + 1, NULL, 10)) : 0;
}

static void plan_for_own_markers(struct survey *survey)
{
    struct program_needs *needs = survey->needs;
    if (survey->version >= FIRST_WITH_RACTORS && survey->version < FIRST_THAT_KEEPS_NAMES &&
        survey_uses_own(survey, "*method__@(entry|return)")) {
        survey_add_purpose(survey, "giving RubyVM::FrozenCore a name that is never freed");
        needs->hazard = "this Ruby crashes when its method markers are on";
        struct entry_hook *hook = survey_hook(survey, "rb_class_path", "on_class_path");
        if (hook)
            hook->averts_hazard = true;
    }
    /* YJIT's code calls methods written in C without their markers, unless there is an event hook for them.
     */
    if (survey->version >= FIRST_WITH_YJIT && survey_uses_own(survey, "cmethod__*")) {
        survey_add_purpose(survey, "keeping YJIT, if it is on, from going past Ruby's cmethod markers");
        needs->adapter.request.services |= SERVICE(RUBY_RESTRAIN_JIT);
        survey_hook(survey, "rb_define_global_const", "on_new_constant");
    }
    /* These sit in the tracing forms of Ruby's instructions, which only an event hook turns on. */
    if (survey_uses_own(survey, "method__@(entry|return)")) {
        survey_add_purpose(survey,
                           "installing an event hook, without which Ruby's method markers stay silent");
        needs->adapter.request.services |= SERVICE(RUBY_TRACE_METHODS);
    }
}

/* Functions that a thread calls soon after it wakes. */
static void hook_activity(struct survey *survey)
{
    if (survey->version < FIRST_WITH_RACTORS) {
        survey_try_hook(survey, "ruby_xmalloc", "on_activity");
        survey_try_hook(survey, "rb_str_new", "on_activity");
    } else if (survey->version >= FIRST_WITH_SHARED_THREADS) {
        survey_try_hook(survey, "rb_native_mutex_unlock", "on_activity");
    }
}

static void plan(struct survey *survey)
{
    struct adaptation *adapter = &survey->needs->adapter;
    if (survey->version < OLDEST)
        return;
    plan_for_own_markers(survey);
    if (!adapter->request.services)
        return;
    /* A program that embeds Ruby may call either of these alone. */
    if (adapter->request.services != SERVICE(RUBY_RESTRAIN_JIT)) {
        survey_hook(survey, "ruby_options", "on_start");
        survey_hook(survey, "ruby_init_loadpath", "on_start");
    }
    if (survey->version >= FIRST_WITH_RACTORS)
        survey_hook(survey, "rb_update_max_fd", "on_new_descriptor");
    if (adapter->request.services & SERVICE(RUBY_OBJECT_CREATE))
        survey_hook(survey, "rb_get_alloc_func", "on_allocator_lookup");
    if (survey->may_be_running)
        hook_activity(survey);
}

const struct interpreter ruby_interpreter = {
    "ruby", MARKERS, COUNT_OF(MARKERS), IMPORTS, COUNT_OF(IMPORTS), OLDEST, version_of, NULL, plan,
};
