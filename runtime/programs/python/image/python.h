/* The Python adapter. One build serves every CPython from 3.9, so it takes nothing from Python's headers, and
 * never looks inside an object. */
#pragma once

#include "runtime/programs/image/adapter.h"
#include "runtime/programs/python/interface.h"

typedef struct object *object_t; /* PyObject * */
typedef int *(*errno_function_t)(void);

/* The start of a PyThreadState. */
struct thread {
    struct thread *previous, *next;
    void *interpreter;
};

/* A PyMethodDef. */
struct method {
    const char *name;
    void (*function)(void);
    int flags;
    const char *documentation;
};

struct python_imports {
    PYTHON_IMPORTS(IMPORT_FIELD)
};

extern struct python_imports python __asm__("adapter_imports");

#define FUNCTION_SERVICES (SERVICE(PYTHON_ENTRY) | SERVICE(PYTHON_RETURN))
#define FRAME_SERVICES (FUNCTION_SERVICES | SERVICE(PYTHON_LINE))
#define COLLECTOR_SERVICES (SERVICE(PYTHON_GC_START) | SERVICE(PYTHON_GC_DONE))
#define IMPORT_SERVICES (SERVICE(PYTHON_IMPORT_START) | SERVICE(PYTHON_IMPORT_DONE))

enum {
    FIRST_WITH_MONITORING = 312
};

/* A function of the adapter's that stands in for an attribute of a module, and calls what was there. */
struct stand_in {
    object_t module, original, function;
};

/* What the adapter has in one interpreter. A process can have several, each with its own objects. */
struct interpreter {
    void *address; /* NULL if this place is free */
    int64_t id;
    bool has_ended;
    struct thread *updater; /* the thread that is changing the rest */
    uint32_t services;      /* those that it is set up for */
    unsigned failures;      /* in a row */
    object_t filename_key, name_key;

    uint32_t monitored; /* the services that `tool` is registered for */
    long tool;          /* of sys.monitoring */
    struct stand_in use_tool_id, find_and_load;
    object_t collector_callbacks;
    object_t collector_callback; /* which that list owns, or NULL */
};

/* interpreters.c */
/* Puts the thread's interpreter in step with the run, and returns it. NULL if the adapter has nothing in it.
 * The thread must be free to run Python code. */
struct interpreter *interpreter_update(struct thread *thread);
/* The same for the calling thread. */
struct interpreter *interpreter_current(void);
/* False if another thread is changing it. */
bool interpreter_begin_update(struct interpreter *interpreter);
void interpreter_end_update(struct interpreter *interpreter);
/* Whether the adapter itself is at work in this thread. */
bool interpreter_is_updating(struct thread *thread);

/* Each of these sets up or takes down one source of events. False means that it may work later. */
bool monitoring_serve(struct interpreter *interpreter, uint32_t services);
bool collector_serve(struct interpreter *interpreter, uint32_t services);
bool imports_serve(struct interpreter *interpreter, uint32_t services);
bool audit_serve(uint32_t services);

/* tracing.c, for a Python without sys.monitoring. Has the thread's next event come to the adapter. It is safe
 * wherever the thread was stopped. */
void tracing_intercept(struct thread *thread);

/* frames.c */
void frame_fire(const struct interpreter *interpreter, enum python_service marker, object_t code, int line);

static inline bool frame_wants_line(enum python_service marker)
{
    return adapter_wants_operand(marker, 2);
}

/* objects.c */
typedef object_t (*callback_t)(object_t self, const object_t *arguments, ptrdiff_t count);
typedef object_t (*wrapper_t)(object_t original, object_t arguments, object_t keywords);

/* `method` must be static. */
object_t callback_new(struct method *method, const char *name, callback_t callback, object_t self);
/* What a callback returns. */
object_t callback_result(void);
/* Drops a result, or the exception that came in its place. */
bool succeeded(object_t result);
/* From sys.modules, as a borrowed reference. NULL if it is not there. */
object_t loaded_module(const char *name);
bool stand_in_add(struct stand_in *stand_in, object_t module, struct method *method, const char *name,
                  wrapper_t wrapper);
/* If the program has put something over it, it stays, and only passes calls on. */
void stand_in_remove(struct stand_in *stand_in, const char *name);
/* UTF-8, or the bytes of a file name that is not. `*owner` must be released afterwards. */
const char *text_of(object_t string, object_t *owner);
