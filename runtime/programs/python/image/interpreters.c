/* Keeps each interpreter in step with what the run wants. That takes a thread that is free to run Python
 * code, and any thread will do, so the first to come to one of these places does it:
 *
 * - The start of the evaluation loop. This finds a new process, interpreter or thread before its first line.
 * - Taking the GIL again, for a thread that was blocked when tscript attached.
 * - The loop's check for pending work, for one that was running. Before 3.12, it is the thread's tracer.
 * - Any of the adapter's callbacks. This is how the end of a run is noticed, however it ended. */
#include "runtime/programs/python/image/python.h"

enum {
    MOST_INTERPRETERS = 256,
    /* A new interpreter runs some hundred frames before it has all that the adapter needs. */
    MOST_FAILURES = 10000,
    PENDING_CALLS_BIT = 1 << 2,
    FIRST_WITH_OWN_BREAKER = 313,
    LAST_WITH_KNOWN_BREAKER = 315,
};

/* PyThreadState, in those versions. */
struct thread_with_breaker {
    struct thread start;
    uintptr_t eval_breaker;
};

struct python_imports python;

void on_evaluation(const struct hooked_call *call);
void on_pending_work(const struct hooked_call *call);
void on_resumption(const struct hooked_call *call);

static struct interpreter interpreters[MOST_INTERPRETERS];
static struct thread *resuming;
static bool has_pending_call;

static bool is_finalizing(void)
{
    return python.Py_IsFinalizing ? python.Py_IsFinalizing()
                                  : python._Py_IsFinalizing && python._Py_IsFinalizing();
}

/* One that has ended may still run finalisers, and then a new one may get its address. The main one even
 * keeps its id, when Python is started again. */
static bool is_successor(const struct interpreter *ended, void *address)
{
    int64_t id = python.PyInterpreterState_GetID(address);
    return id != ended->id || (id == 0 && !is_finalizing());
}

static inline struct interpreter *find(void *address)
{
    for (struct interpreter *known = interpreters; known < interpreters + MOST_INTERPRETERS; known++) {
        void *known_address = __atomic_load_n(&known->address, __ATOMIC_ACQUIRE);
        if (!known_address)
            break;
        if (known_address == address && !(known->has_ended && is_successor(known, address)))
            return known;
    }
    return NULL;
}

static inline bool is_in_step(const struct interpreter *interpreter)
{
    return interpreter ? interpreter->services == adapter_services() || interpreter->has_ended
                       : !adapter_services();
}

static void on_end(object_t capsule)
{
    ((struct interpreter *)python.PyCapsule_GetPointer(capsule, NULL))->has_ended = true;
}

static struct interpreter *take_place(void *address)
{
    for (struct interpreter *place = interpreters; place < interpreters + MOST_INTERPRETERS; place++) {
        void *seen = NULL;
        if (__atomic_compare_exchange_n(&place->address, &seen, address, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST) ||
            (seen == address && (!place->has_ended || is_successor(place, address))))
            return place;
    }
    for (struct interpreter *place = interpreters; place < interpreters + MOST_INTERPRETERS; place++) {
        if (place->has_ended && interpreter_begin_update(place)) {
            __atomic_store_n(&place->address, address, __ATOMIC_RELEASE);
            interpreter_end_update(place);
            return place;
        }
    }
    adapter_fail("the program has more than 256 interpreters at once");
    return NULL;
}

/* Python clears an interpreter's dictionary as it ends. */
static bool set_up(struct interpreter *interpreter)
{
    interpreter->id = python.PyInterpreterState_GetID(interpreter->address);
    interpreter->has_ended = false;
    interpreter->monitored = 0;
    interpreter->use_tool_id.function = interpreter->find_and_load.function = NULL;
    interpreter->collector_callbacks = interpreter->collector_callback = NULL;
    interpreter->filename_key = python.PyUnicode_InternFromString("co_filename");
    interpreter->name_key = python.PyUnicode_InternFromString("co_name");
    object_t dictionary = python.PyInterpreterState_GetDict(interpreter->address);
    object_t capsule = python.PyCapsule_New(interpreter, NULL, on_end);
    /* Another release of tscript may have an adapter here too, so the key is this one's alone. */
    bool ok = interpreter->filename_key && interpreter->name_key && dictionary && capsule &&
              python.PyDict_SetItem(dictionary, capsule, capsule) == 0;
    python.Py_DecRef(capsule);
    return ok;
}

bool interpreter_begin_update(struct interpreter *interpreter)
{
    struct thread *nobody = NULL;
    return __atomic_compare_exchange_n(&interpreter->updater, &nobody, python.PyThreadState_Get(), false,
                                       __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void interpreter_end_update(struct interpreter *interpreter)
{
    __atomic_store_n(&interpreter->updater, NULL, __ATOMIC_RELEASE);
}

bool interpreter_is_updating(struct thread *thread)
{
    const struct interpreter *interpreter = find(thread->interpreter);
    return interpreter && interpreter->updater == thread;
}

static void serve(struct interpreter *interpreter)
{
    uint32_t services = adapter_services();
    bool ok = (interpreter->name_key && !interpreter->has_ended) || set_up(interpreter);
    if (ok) {
        ok &= audit_serve(services);
        ok &= monitoring_serve(interpreter, services);
        ok &= collector_serve(interpreter, services);
        ok &= imports_serve(interpreter, services);
    }
    interpreter->failures = ok ? 0 : interpreter->failures + 1;
    interpreter->services = ok || interpreter->failures >= MOST_FAILURES ? services : ~services;
    if (interpreter->failures >= MOST_FAILURES)
        adapter_fail("the program has removed or refused a part of Python that the markers need");
}

__attribute__((noinline)) static struct interpreter *update(struct interpreter *interpreter,
                                                            struct thread *thread)
{
    if (is_finalizing())
        return interpreter;
    adapter_is_resident = true;
    interpreter = interpreter ? interpreter : take_place(thread->interpreter);
    if (!interpreter || !interpreter_begin_update(interpreter))
        return interpreter;
    object_t error[3];
    python.PyErr_Fetch(&error[0], &error[1], &error[2]);
    serve(interpreter);
    python.PyErr_Restore(error[0], error[1], error[2]);
    interpreter_end_update(interpreter);
    return interpreter;
}

struct interpreter *interpreter_update(struct thread *thread)
{
    struct interpreter *interpreter = find(thread->interpreter);
    interpreter = is_in_step(interpreter) ? interpreter : update(interpreter, thread);
    return interpreter && interpreter->name_key ? interpreter : NULL;
}

struct interpreter *interpreter_current(void)
{
    return interpreter_update(python.PyThreadState_Get());
}

void on_evaluation(const struct hooked_call *call)
{
    struct thread *thread = (struct thread *)call->arguments[0];
    interpreter_update(thread);
    if (adapter.version < FIRST_WITH_MONITORING && adapter_services() & FRAME_SERVICES)
        tracing_intercept(thread);
}

void on_pending_work(const struct hooked_call *call)
{
    interpreter_update((struct thread *)call->arguments[0]);
}

/* The thread takes the GIL once more than it meant to. Its caller has yet to look at errno. */
void on_resumption(const struct hooked_call *call)
{
    struct thread *thread = (struct thread *)call->arguments[0];
    struct thread *nobody = NULL;
    if (!thread || is_finalizing() || is_in_step(find(thread->interpreter)) ||
        !__atomic_compare_exchange_n(&resuming, &nobody, thread, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return;
    int *error = python.__errno_location ? (*python.__errno_location)() : &(int){0};
    int cause = *error;
    python.PyEval_RestoreThread(thread);
    interpreter_update(thread);
    python.PyEval_SaveThread();
    *error = cause;
    __atomic_store_n(&resuming, NULL, __ATOMIC_RELEASE);
}

static int on_pending_call(void *unused)
{
    (void)unused;
    has_pending_call = false;
    interpreter_current();
    return 0;
}

void adapter_wake(void)
{
    struct thread *thread = is_finalizing() ? NULL : python.PyGILState_GetThisThreadState();
    if (!thread)
        return;
    adapter_is_resident = true;
    if (adapter.version < FIRST_WITH_MONITORING) {
        tracing_intercept(thread);
    } else if (adapter.version < FIRST_WITH_OWN_BREAKER && python._PyEval_AddPendingCall &&
               !has_pending_call) {
        has_pending_call =
            python._PyEval_AddPendingCall(thread->interpreter, on_pending_call, NULL, false) == 0;
    } else if (adapter.version >= FIRST_WITH_OWN_BREAKER && adapter.version <= LAST_WITH_KNOWN_BREAKER) {
        __atomic_fetch_or(&((struct thread_with_breaker *)thread)->eval_breaker, PENDING_CALLS_BIT,
                          __ATOMIC_SEQ_CST);
    }
}
