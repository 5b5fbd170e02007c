#include "runtime/programs/image/adapter.h"

struct adapter_request adapter;
bool adapter_is_resident;
_Alignas(ADAPTER_LIVENESS_BYTES) uint32_t adapter_liveness[ADAPTER_LIVENESS_BYTES / sizeof(uint32_t)];
volatile struct adapter_complaint adapter_complaint;

/* The supervisor patches this marker as it does the loader's hook, so the thread waits here for it. */
__attribute__((noinline)) static void call_supervisor(const char *text, bool is_fatal)
{
    adapter_complaint.is_fatal = is_fatal;
    adapter_complaint.text = (uint64_t)text;
    STAP_PROBE(tscript, complaint);
    adapter_complaint.text = 0;
}

void adapter_warn(const char *text)
{
    call_supervisor(text, false);
}

void adapter_fail(const char *text)
{
    call_supervisor(text, true);
}

bool texts_equal(const char *first, const char *second)
{
    while (*first && *first == *second)
        first++, second++;
    return *first == *second;
}
