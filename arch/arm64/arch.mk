# What the build must know of arm64. scripts/build.mk includes every machine's, and uses those of $(MACHINE).

arm64_TRIPLE := aarch64-linux-gnu
arm64_PACKAGES := arm64

# Each program links these for every machine, for the sake of its Description.
ARCH_LLVM_COMPONENTS += aarch64codegen aarch64asmparser

# For the images of the core. None may touch a vector register, or call a library for an atomic operation.
arm64_NATIVE_FLAGS := -mgeneral-regs-only -mno-outline-atomics
# A trampoline need not save the registers that the agent never uses. x15 leads to the thread's block.
arm64_AGENT_FLAGS := $(addprefix -ffixed-x,9 10 11 12 13 14 15 18)
arm64_KMOD_FLAGS := $(arm64_NATIVE_FLAGS) -ffixed-x18
# <sys/sdt.h> names a whole register for an operand of any size.
arm64_ADAPTER_FLAGS := -mno-outline-atomics -Wno-asm-operand-widths
arm64_BPF_FLAGS := -DBPF_FOR_ARM64

# glibc's, which a portable tscript carries
arm64_LOADER := ld-linux-aarch64.so.1
