#include "arch/arch.h"

#define DECLARE(name) void arch_start_llvm_##name(void);
EACH_ARCH(DECLARE)

void arch_start_llvm(const struct arch *arch)
{
#define START(name)                  \
    if (arch == arch_by_name(#name)) \
        arch_start_llvm_##name();
    EACH_ARCH(START)
}
