/* The kernel's common macros, for @const. Neither BTF nor DWARF has them. */
#include "probes/typed/walker.h"

#include <string.h>

#include "abi/builtin_numbers.h"
#include "probes/kernel/syscall_table.h"
#include "probes/library_macros.h"

static const struct named_number KERNEL_MACROS[] = {
    {"BITS_PER_LONG", 64},
    {"PATH_MAX", 4096},
    {"NAME_MAX", 255},
    {"INT_MAX", INT32_MAX},
    {"INT_MIN", INT32_MIN},
    {"UINT_MAX", UINT32_MAX},
    {"LONG_MAX", INT64_MAX},
    {"LONG_MIN", INT64_MIN},
    {"ULONG_MAX", -1},
    {"MSEC_PER_SEC", 1000},
    {"USEC_PER_MSEC", 1000},
    {"NSEC_PER_USEC", 1000},
    {"USEC_PER_SEC", 1000000},
    {"NSEC_PER_MSEC", 1000000},
    {"NSEC_PER_SEC", 1000000000},
    {"MAX_ERRNO", 4095},
    {"ERESTARTSYS", 512},
    {"ERESTARTNOINTR", 513},
    {"ERESTARTNOHAND", 514},
    {"ENOIOCTLCMD", 515},
    {"ERESTART_RESTARTBLOCK", 516},
    {"ENOTSUPP", 524},
    {"EIOCBQUEUED", 529},
    {"SIGRTMIN", 32},
    {"SIGRTMAX", 64},
    {"_NSIG", 64},
    {"MINORBITS", 20},
    {"SECTOR_SHIFT", 9},
    {"SECTOR_SIZE", 512},
    {"IFNAMSIZ", 16},
    {"TASK_COMM_LEN", 16},
    {"TASK_RUNNING", 0},
    {"TASK_INTERRUPTIBLE", 1},
    {"TASK_UNINTERRUPTIBLE", 2},
    {"__TASK_STOPPED", 4},
    {"__TASK_TRACED", 8},
    {"EXIT_DEAD", 0x10},
    {"EXIT_ZOMBIE", 0x20},
    {"TASK_DEAD", 0x80},
    {"TASK_WAKEKILL", 0x100},
    {"TASK_KILLABLE", 0x102},
    {"TASK_NOLOAD", 0x400},
    {"TASK_IDLE", 0x402},
    {"PF_IDLE", 2},
    {"PF_EXITING", 4},
    {"PF_WQ_WORKER", 0x20},
    {"PF_MEMALLOC", 0x800},
    {"PF_KTHREAD", 0x200000},
    {"MAX_RT_PRIO", 100},
    {"MAX_PRIO", 140},
    {"FMODE_READ", 1},
    {"FMODE_WRITE", 2},
    {"MAY_EXEC", 1},
    {"MAY_WRITE", 2},
    {"MAY_READ", 4},
    {"READ", 0},
    {"WRITE", 1},
    {"VM_READ", 1},
    {"VM_WRITE", 2},
    {"VM_EXEC", 4},
    {"VM_SHARED", 8},
    {"__GFP_DMA", 1},
    {"__GFP_HIGHMEM", 2},
    {"__GFP_DMA32", 4},
    {"__GFP_MOVABLE", 8},
    {"__GFP_HIGH", 0x20},
    {"__GFP_IO", 0x40},
    {"__GFP_FS", 0x80},
    {"__GFP_ZERO", 0x100},
    {"__GFP_DIRECT_RECLAIM", 0x400},
    {"__GFP_NOWARN", 0x2000},
    {"__GFP_NOFAIL", 0x8000},
    {"GFP_NOIO", 0xc00},
    {"GFP_NOFS", 0xc40},
    {"GFP_KERNEL", 0xcc0},
    {"GFP_USER", 0x100cc0},
    {"NF_DROP", 0},
    {"NF_ACCEPT", 1},
    {"NF_STOLEN", 2},
    {"NF_QUEUE", 3},
    {"NF_REPEAT", 4},
};

static const struct named_number *find(const struct named_number *rows, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(rows[i].name, name) == 0)
            return &rows[i];
    return NULL;
}

/* The kernels of one machine differ in these, so they are asked for at run time. NULL for any other name. */
static struct node *page_macro(const struct walker *walker, const char *name)
{
    struct node *shift =
        builtin_call(walker->probes, walker->span, "__host", walker_number(walker, HOST_PAGE_SHIFT), NULL);
    if (strcmp(name, "PAGE_SIZE") == 0 || strcmp(name, "PAGE_MASK") == 0)
        return walker_combine(walker, OP_SHIFT_LEFT,
                              walker_number(walker, strcmp(name, "PAGE_SIZE") == 0 ? 1 : -1), shift);
    return strcmp(name, "PAGE_SHIFT") == 0 ? shift : NULL;
}

/* What follows the prefix, or NULL. */
static const char *after(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

static struct node *machine_macro(const struct walker *walker, const char *name)
{
    const struct arch *arch = walker->probes->kernel->arch;
    for (const struct named_number *row = arch->macros; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return walker_number(walker, row->value);
    const char *call_name = after(name, "__NR_") ? after(name, "__NR_") : after(name, "SYS_");
    const struct syscall *call = call_name ? syscall_by_name(arch, call_name) : NULL;
    return call ? walker_number(walker, call->number) : page_macro(walker, name);
}

struct node *walker_macro(const struct walker *walker, const char *name)
{
    const struct kernel *kernel = walker->probes->kernel;
    if (strcmp(name, "HZ") == 0 || strcmp(name, "CONFIG_HZ") == 0)
        return builtin_call(walker->probes, walker->span, "__host", walker_number(walker, HOST_TICK_RATE),
                            NULL);
    /* It lost a bit in Linux 6.3. */
    if (strcmp(name, "GFP_ATOMIC") == 0 && !kernel->is_unknown)
        return walker_number(walker, strverscmp(kernel->release, "6.3") < 0 ? 0xa20 : 0x820);
    const struct named_number *row = find(KERNEL_MACROS, COUNT_OF(KERNEL_MACROS), name);
    row = row ? row : find(LIBRARY_MACROS, COUNT_OF(LIBRARY_MACROS), name);
    return row ? walker_number(walker, row->value) : machine_macro(walker, name);
}
