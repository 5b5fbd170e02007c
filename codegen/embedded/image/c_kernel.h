/* What a script's C starts with in a kernel module. Scripts count on the headers that SystemTap's runtime
 * includes. */
#pragma once

#include <linux/compat.h>
#include <linux/ctype.h>
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/kernel.h>
#include <linux/key.h>
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

/* SystemTap finds these out by trials. They hold for every kernel that tscript runs on. */
#define STAPCONF_DPATH_PATH 1
#define STAPCONF_LINUX_UIDGID_H 1

/* A read that fails leaves the piece with an error. */
#define TSCRIPT_READ(copy, into, from, size)                                \
    do {                                                                    \
        void *tscript_from = (void *)(uintptr_t)(from);                     \
        if (copy(into, tscript_from, size))                                 \
            STAP_ERROR("read fault at 0x%lx", (unsigned long)tscript_from); \
    } while (0)
#define TSCRIPT_NUMBER(copy, size, address)                                   \
    ({                                                                        \
        uint64_t tscript_number = 0;                                          \
        TSCRIPT_READ(copy, &tscript_number, address, min_t(size_t, size, 8)); \
        tscript_number;                                                       \
    })
#define kderef(size, address) TSCRIPT_NUMBER(copy_from_kernel_nofault, size, address)
#define uderef(size, address) TSCRIPT_NUMBER(copy_from_user_nofault, size, address)
#define kread(pointer) ((typeof(*(pointer)))(uintptr_t)kderef(sizeof *(pointer), pointer))
#define uread(pointer) ((typeof(*(pointer)))(uintptr_t)uderef(sizeof *(pointer), pointer))
#define kderef_buffer(into, address, size) TSCRIPT_READ(tscript_read_buffer, into, address, size)
#define kderef_string(into, address, size)                                          \
    do {                                                                            \
        size_t tscript_at = 0;                                                      \
        while (tscript_at + 1 < (size) &&                                           \
               ((into)[tscript_at] = kderef(1, (uintptr_t)(address) + tscript_at))) \
            tscript_at++;                                                           \
        (into)[tscript_at] = '\0';                                                  \
    } while (0)
#define store_kderef(size, address, value)                                         \
    do {                                                                           \
        if (!tscript_store((void *)(uintptr_t)(address), size, (uint64_t)(value))) \
            STAP_ERROR("write fault at 0x%lx", (unsigned long)(address));          \
    } while (0)
#define kwrite(pointer, value) store_kderef(sizeof *(pointer), pointer, value)
#define CATCH_DEREF_FAULT() ((void)0)

/* With NULL, it only checks that the bytes can be read. */
static inline long tscript_read_buffer(void *into, const char *from, size_t size)
{
    char byte;

    for (size_t i = 0; !into && i < size; i++)
        if (copy_from_kernel_nofault(&byte, from + i, 1))
            return -EFAULT;
    return into ? copy_from_kernel_nofault(into, from, size) : 0;
}

/* A value of a machine's own size is stored in one piece, so that no other CPU sees half of it. */
static inline bool tscript_store(void *address, size_t size, uint64_t value)
{
    if (size > sizeof value || tscript_read_buffer(NULL, address, size))
        return false;
    pagefault_disable();
    if (size == sizeof(u64))
        __put_kernel_nofault(address, &value, u64, failed);
    else if (size == sizeof(u32))
        __put_kernel_nofault(address, &value, u32, failed);
    else if (size == sizeof(u16))
        __put_kernel_nofault(address, &value, u16, failed);
    else
        for (size_t i = 0; i < size; i++)
            __put_kernel_nofault((u8 *)address + i, (u8 *)&value + i, u8, failed);
    pagefault_enable();
    return true;
failed:
    pagefault_enable();
    return false;
}
