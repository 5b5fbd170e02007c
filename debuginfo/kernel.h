/* The kernel that a script is compiled for: the running one, or another whose files are installed. Everything
 * is loaded when it is first asked for, and lasts as long as the arena. */
#pragma once

#include <bpf/btf.h>
#include <stdint.h>

#include "arch/arch.h"
#include "support/map.h"
#include "support/problem.h"
#include "support/system/host.h"
#include "support/vector.h"

#define UNKNOWN_KERNEL_ADVICE \
    "name the other machine's kernel with -r, and give its unpacked package to --sysroot"

struct kernel {
    struct arena *arena;
    const char *release;
    const char *root; /* put before the paths of its files; "" for none */
    bool is_running;
    bool is_unknown;   /* it is another machine's, and nothing says which release */
    struct host *host; /* on which it runs, or NULL */
    const struct arch *arch;
    uint32_t cpu_count;

    struct btf *btf;
    struct map modules;     /* to struct btf */
    struct map debug_files; /* by path; see probes/kernel/code.c */
    const char *config;
    struct map
        lasting_code; /* the names in /proc/kallsyms, less those of the code that is freed after booting */
    bool systems_are_read, code_is_read;
    struct map systems;     /* from a tracepoint's name to its system's */
    uint64_t counter_count; /* of the perf counters that the script has declared */
};

/* `release` and `root` may be NULL. */
void kernel_init(struct kernel *kernel, struct arena *arena, const char *release, const char *root);
/* Makes it the kernel that is running on that host, unless that is NULL. */
void kernel_set_host(struct kernel *kernel, struct host *host);
/* Makes it a kernel of that machine, which may be NULL for this one. If no release was given for another, it
 * is the only one in the root. False if the kernel's files are for a different machine. */
bool kernel_set_machine(struct kernel *kernel, const struct arch *arch, bool has_release,
                        struct problem *problem);

struct btf *kernel_btf(struct kernel *kernel, struct problem *problem);
uint64_t kernel_checksum(const struct btf *btf);
/* Its ids continue those of the kernel's own BTF. */
struct btf *kernel_module_btf(struct kernel *kernel, const char *module, struct problem *problem);
/* The first id that is not the kernel's, or in its own BTF the first of all. `btf` may be NULL. */
uint32_t kernel_btf_first_id(const struct btf *btf);
/* The loaded modules, or for another kernel, the installed ones. */
text_list kernel_modules(struct kernel *kernel, const char *glob);
/* The kernel spells a module's name with underscores, whatever its file has. */
char *kernel_module_name(struct arena *arena, const char *file_name);
/* The files that may have a module's DWARF, or with "" the kernel's. A name with a `/` is itself the file. */
text_list kernel_debug_paths(struct kernel *kernel, const char *module);

/* An option's value without its quotes, or NULL if it is not set or the configuration cannot be found. */
const char *kernel_config(struct kernel *kernel, const char *name);
/* The folder to build modules in, or NULL. */
const char *kernel_headers(struct kernel *kernel);
/* Whether a wildcard should match the function. Tracing's own are left out, and so is what the running kernel
 * no longer has. */
bool kernel_can_probe(struct kernel *kernel, const char *name, bool is_built_in);
/* The text of a tracepoint's `format` file in tracefs, or "". */
const char *kernel_tracepoint_format(struct kernel *kernel, const char *name);
/* Only tracefs knows a tracepoint's system. NULL where that cannot be read. */
const char *kernel_tracepoint_system(struct kernel *kernel, const char *name);

/* What lies behind the functions above, for a host to answer with. The texts are "" where they are unknown.
 */
text_list kernel_module_files(struct kernel *kernel, const char *glob);
const char *kernel_config_text(struct kernel *kernel);
const char *kernel_tracepoint_list(struct kernel *kernel);
