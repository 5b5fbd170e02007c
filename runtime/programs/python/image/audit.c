/* The audit marker. Its hook serves all interpreters, and Python has no way to remove one. */
#include "runtime/programs/python/image/python.h"

static bool has_hook;

static int on_audit(const char *event, object_t arguments, void *unused)
{
    (void)unused;
    if (adapter_services() & SERVICE(PYTHON_AUDIT) && !interpreter_is_updating(python.PyThreadState_Get()))
        STAP_PROBE2(python, audit, event, arguments);
    /* A program that embeds Python may start it again. */
    if (texts_equal(event, "cpython._PySys_ClearAuditHooks"))
        has_hook = false;
    return 0;
}

bool audit_serve(uint32_t services)
{
    if (!(services & SERVICE(PYTHON_AUDIT)) || __atomic_exchange_n(&has_hook, true, __ATOMIC_SEQ_CST))
        return true;
    has_hook = python.PySys_AddAuditHook(on_audit, NULL) == 0;
    return has_hook;
}
