/* A program whose markers changed in its second version. Build it with -DVERSION=1 or 2. */
#include <stdint.h>
#include <sys/sdt.h>

int main(void)
{
    DTRACE_PROBE(lark, start);
    DTRACE_PROBE1(lark, call, 1);
#if VERSION == 2
    DTRACE_PROBE1(lark, call__entry, 2);
    DTRACE_PROBE3(lark, read, (int64_t)10, (int16_t)20, (uint8_t)30);
#else
    DTRACE_PROBE2(lark, read, (int32_t)10, (uint8_t)30);
#endif
    return 0;
}
