/* What the supervisor and an adapter must agree on.
 *
 * An adapter is a small library that the supervisor maps into an interpreter. It registers with the
 * interpreter's own hook interface, and has the markers that a build without markers lacks. An interpreter
 * keeps pointers to whatever was once registered. So an adapter that has registered anything sets its byte
 * `adapter_is_resident`, and is never unmapped, and later runs use it again. It is part of the runtime and
 * not of a bundle, so this layout can change freely. */
#pragma once

#include "abi/inprocess/agent.h"

enum {
    ADAPTER_SERVICES = 32,
    ADAPTER_LIVENESS_BYTES = MAPPING_ALIGNMENT,
};

/* A service is one thing that a run can ask of an adapter: to fire a marker, or to make the program's own
 * marker work. A set of them is a mask. */
#define SERVICE(number) (UINT32_C(1) << (number))

/* How an adapter finds something in the interpreter's file. */
enum import_kind {
    IMPORT_REQUIRED, /* an exported symbol */
    IMPORT_OPTIONAL, /* one that some versions lack, and that is then NULL */
    IMPORT_BORROWED, /* the word through which the file calls another library's function, or NULL */
};

/* The adapter's symbol `adapter`. The supervisor writes it while no thread runs in the adapter. */
struct adapter_request {
    uint32_t services;
    uint32_t version;                   /* of the interpreter: 313 is 3.13 */
    uint8_t operands[ADAPTER_SERVICES]; /* bit N: a handler reads argument N of that marker */
    uint64_t data_start, data_size;     /* the interpreter's variables */
    bool has_generated_code; /* the process was running, with code that is in no file, as a JIT's is */
};

/* The adapter's symbol `adapter_complaint`, which the supervisor reads when the adapter calls for it. */
struct adapter_complaint {
    uint64_t text; /* an address in the adapter, or 0 */
    uint64_t is_fatal;
};
