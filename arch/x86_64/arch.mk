# What the build must know of x86-64. scripts/build.mk includes every machine's, and uses those of $(MACHINE).

x86_64_TRIPLE := x86_64-linux-gnu
x86_64_PACKAGES := amd64

# Each program links these for every machine, for the sake of its Description.
ARCH_LIBRARIES += -lZydis
ARCH_LLVM_COMPONENTS += x86codegen x86asmparser

# For the images of the core. None may touch a vector register.
x86_64_NATIVE_FLAGS := -mgeneral-regs-only
x86_64_KMOD_FLAGS := -mcmodel=kernel -mno-red-zone -mgeneral-regs-only -mstack-alignment=8
x86_64_BPF_FLAGS := -DBPF_FOR_X86_64

# glibc's, which a portable tscript carries
x86_64_LOADER := ld-linux-x86-64.so.2
