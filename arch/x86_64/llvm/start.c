#include <llvm-c/Target.h>

void arch_start_llvm_x86_64(void);

void arch_start_llvm_x86_64(void)
{
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
}
