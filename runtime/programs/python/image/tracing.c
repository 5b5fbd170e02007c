/* Functions and lines in Python 3.9 to 3.11, through the slots that sys.setprofile() and sys.settrace() fill.
 *
 * Each thread has one of each, so the adapter puts a relay in both, which fires the marker and then calls
 * what was there. The object that goes with a slot is left alone, and that is all that sys.getprofile() and
 * sys.gettrace() show. When the program fills one slot, the next event in the other puts the relay back,
 * before any call or line can be missed.
 *
 * A program has few functions that it puts in these slots, and each gets a relay of its own. So the adapter
 * keeps nothing for a thread. */
#include "runtime/programs/python/image/python.h"

typedef int (*tracer_t)(object_t object, object_t frame, int what, object_t argument);

enum slot {
    SLOT_PROFILE,
    SLOT_TRACE,
    SLOTS
};

enum {
    WHAT_CALL = 0,
    WHAT_LINE = 2,
    WHAT_RETURN = 3,
    WHAT_C_CALL = 4,
    WHAT_C_EXCEPTION = 5,
    WHAT_C_RETURN = 6,
    METHOD_OF_ONE = 0x8, /* METH_O */
    RELAYS = 8,
    /* Python 3.9 looks for lines only while it counts a thread with a tracer. Relays upset that count. */
    COUNT_WHILE_RELAYING = 1 << 20,
};

/* PyThreadState, in these three versions. A C frame starts with the switch that 3.9 has in the thread. */
struct thread_3_9 {
    struct thread start;
    int32_t unused[5], is_in_tracer, is_tracing;
    tracer_t slots[SLOTS];
};

struct thread_3_10 {
    struct thread start;
    int32_t unused[5], is_in_tracer, *is_tracing;
    tracer_t slots[SLOTS];
};

struct thread_3_11 {
    struct thread start;
    int32_t unused[5], is_in_tracer, what;
    uint8_t *is_tracing;
    tracer_t slots[SLOTS];
};

/* PyInterpreterState */
struct interpreter_3_9 {
    int32_t unused[17], tracer_count;
};

/* PyCFunctionObject */
struct builtin {
    uintptr_t unused[2];
    const struct method *method;
};

static tracer_t relayed[RELAYS]; /* the first relay is for an empty slot */

static tracer_t *slots_of(struct thread *thread)
{
    return adapter.version >= 311 ? ((struct thread_3_11 *)thread)->slots
                                  : ((struct thread_3_9 *)thread)->slots;
}

/* Inside a tracer the switch is off, and Python sets it afterwards. */
static void set_tracing(struct thread *thread, bool on)
{
    if (((struct thread_3_9 *)thread)->is_in_tracer)
        return;
    if (adapter.version <= 309)
        ((struct thread_3_9 *)thread)->is_tracing = on;
    else if (adapter.version == 310)
        *((struct thread_3_10 *)thread)->is_tracing = on;
    else /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes the version to have changed */
        *((struct thread_3_11 *)thread)->is_tracing = on ? UINT8_MAX : 0;
}

static int relay(enum slot slot, size_t number, object_t object, object_t frame, int what, object_t argument);

#define EACH_RELAY(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

#define DEFINE_RELAYS(number)                                                                       \
    static int relay_profile_##number(object_t object, object_t frame, int what, object_t argument) \
    {                                                                                               \
        return relay(SLOT_PROFILE, number, object, frame, what, argument);                          \
    }                                                                                               \
    static int relay_trace_##number(object_t object, object_t frame, int what, object_t argument)   \
    {                                                                                               \
        return relay(SLOT_TRACE, number, object, frame, what, argument);                            \
    }
EACH_RELAY(DEFINE_RELAYS)

static tracer_t relay_at(enum slot slot, size_t number)
{
    static volatile tracer_t relays[SLOTS][RELAYS];
    if (!relays[SLOT_TRACE][RELAYS - 1]) {
#define LIST_RELAYS(number)                                \
    relays[SLOT_PROFILE][number] = relay_profile_##number; \
    relays[SLOT_TRACE][number] = relay_trace_##number;
        EACH_RELAY(LIST_RELAYS)
    }
    return relays[slot][number];
}

/* RELAYS if the function is no relay. */
static size_t relay_number(enum slot slot, tracer_t tracer)
{
    size_t number = 0;
    while (number < RELAYS && relay_at(slot, number) != tracer)
        number++;
    return number;
}

/* False if there is no relay left for what is in the slot. */
static bool intercept_slot(enum slot slot, tracer_t *place)
{
    tracer_t tracer = *place;
    if (relay_number(slot, tracer) < RELAYS)
        return true;
    for (size_t number = tracer ? 1 : 0; number < RELAYS; number++) {
        tracer_t known = NULL;
        if (__atomic_compare_exchange_n(&relayed[number], &known, tracer, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST) ||
            known == tracer) {
            *place = relay_at(slot, number);
            return true;
        }
    }
    return false;
}

static bool intercept(struct thread *thread)
{
    bool ok = intercept_slot(SLOT_PROFILE, &slots_of(thread)[SLOT_PROFILE]);
    ok &= intercept_slot(SLOT_TRACE, &slots_of(thread)[SLOT_TRACE]);
    if (adapter.version == 309)
        ((struct interpreter_3_9 *)thread->interpreter)->tracer_count = COUNT_WHILE_RELAYING;
    set_tracing(thread, true);
    return ok;
}

void tracing_intercept(struct thread *thread)
{
    adapter_is_resident = true;
    intercept(thread);
}

static void release_threads(void *interpreter)
{
    int32_t tracer_count = 0;
    for (struct thread *thread = python.PyInterpreterState_ThreadHead(interpreter); thread;
         thread = python.PyThreadState_Next(thread)) {
        tracer_t *slots = slots_of(thread);
        for (enum slot slot = 0; slot < SLOTS; slot++) {
            size_t number = relay_number(slot, slots[slot]);
            slots[slot] = number < RELAYS ? relayed[number] : slots[slot];
        }
        set_tracing(thread, slots[SLOT_PROFILE] || slots[SLOT_TRACE]);
        tracer_count += slots[SLOT_TRACE] != NULL;
    }
    if (adapter.version == 309)
        ((struct interpreter_3_9 *)interpreter)->tracer_count = tracer_count;
}

/* Python reports the end of a call of C only if it reported the start, which takes a profiler. With a relay
 * in an empty slot, a new profiler would thus hear first that sys.setprofile() has returned, and the
 * `profile` module dies of that. So that one call goes through set_profile(), which has the relay keep its
 * end back. The GIL is held from each of these steps to the next. */
static struct {
    struct builtin *builtin;
    const struct method *original;
    struct thread *thread; /* whose next event is to be kept back */
} diversion;

static object_t set_profile(object_t module, object_t profiler)
{
    struct thread *thread = python.PyThreadState_Get();
    bool was_empty = slots_of(thread)[SLOT_PROFILE] == relay_at(SLOT_PROFILE, 0);
    const struct method *original = diversion.builtin->method = diversion.original;
    object_t result = ((object_t(*)(object_t, object_t))original->function)(module, profiler);
    if (was_empty && intercept(thread))
        diversion.thread = thread;
    return result;
}

static void divert_if_setprofile(struct builtin *builtin)
{
    static struct method diverted;
    if (builtin->method->flags != METHOD_OF_ONE || builtin->method == &diverted ||
        !texts_equal(builtin->method->name, "setprofile") ||
        builtin != (void *)python.PySys_GetObject("setprofile"))
        return;
    diverted = *builtin->method;
    diverted.function = (void (*)(void))set_profile;
    diversion.builtin = builtin;
    diversion.original = builtin->method;
    builtin->method = &diverted;
}

static bool is_kept_back(const struct thread *thread, int what)
{
    if (diversion.thread != thread)
        return false;
    diversion.thread = NULL;
    return what == WHAT_C_RETURN || what == WHAT_C_EXCEPTION;
}

static void fire(const struct interpreter *interpreter, enum python_service marker, object_t frame)
{
    if (!interpreter || !(adapter_services() & SERVICE(marker)))
        return;
    object_t code = python.PyFrame_GetCode(frame);
    frame_fire(interpreter, marker, code, frame_wants_line(marker) ? python.PyFrame_GetLineNumber(frame) : 0);
    python.Py_DecRef(code);
}

__attribute__((noinline)) static int relay(enum slot slot, size_t number, object_t object, object_t frame,
                                           int what, object_t argument)
{
    struct thread *thread = python.PyThreadState_Get();
    const struct interpreter *interpreter = interpreter_update(thread);
    if (slot == SLOT_TRACE ? what == WHAT_LINE : what == WHAT_CALL || what == WHAT_RETURN)
        fire(interpreter,
             what == WHAT_LINE   ? PYTHON_LINE
             : what == WHAT_CALL ? PYTHON_ENTRY
                                 : PYTHON_RETURN,
             frame);
    if (what == WHAT_C_CALL && !relayed[number] && adapter_services() & FRAME_SERVICES)
        divert_if_setprofile((struct builtin *)argument);
    int result =
        !is_kept_back(thread, what) && relayed[number] ? relayed[number](object, frame, what, argument) : 0;
    if (!(adapter_services() & FRAME_SERVICES))
        release_threads(thread->interpreter);
    else if (!intercept(thread))
        adapter_fail("the program has more than seven kinds of tracer, which hide its functions and lines");
    return result;
}
