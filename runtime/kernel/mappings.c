/* Tells handlers where the running kernel keeps a process's mappings, and a thread's pointer. */
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <limits.h>
#include <string.h>

#include "arch/arch.h"
#include "runtime/kernel/driver.h"
#include "support/system/page.h"

/* Also looks into members that have no name. */
static bool find_member(const struct btf *btf, uint32_t id, const char *name, uint64_t *offset)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    for (uint16_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = btf_members(type) + i;
        if (member->name_off ? strcmp(btf__name_by_offset(btf, member->name_off), name) == 0
                             : find_member(btf, member->type, name, offset)) {
            *offset += btf_member_bit_offset(type, i) / CHAR_BIT;
            return true;
        }
    }
    return false;
}

static bool add_offset(const struct btf *btf, const char *structure, const char *member, uint64_t *offset)
{
    int id = btf__find_by_name_kind(btf, structure, BTF_KIND_STRUCT);
    return id > 0 && find_member(btf, (uint32_t)id, member, offset);
}

void mappings_describe(const struct session *session)
{
    libbpf_set_print(NULL);
    struct btf *btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
    struct kernel_mappings at = {.page_size = page_size()};
    if (btf && add_offset(btf, "task_struct", "mm", &at.task_memory) &&
        add_offset(btf, "mm_struct", "mm_mt", &at.memory_root) &&
        add_offset(btf, "maple_tree", "ma_root", &at.memory_root) &&
        add_offset(btf, "vm_area_struct", "vm_start", &at.area_start) &&
        add_offset(btf, "vm_area_struct", "vm_end", &at.area_end) &&
        add_offset(btf, "vm_area_struct", "vm_flags", &at.area_flags) &&
        add_offset(btf, "vm_area_struct", "vm_pgoff", &at.area_page) &&
        add_offset(btf, "vm_area_struct", "vm_file", &at.area_file) &&
        add_offset(btf, "file", "f_inode", &at.file_inode) &&
        add_offset(btf, "inode", "i_ino", &at.inode_number) &&
        add_offset(btf, "inode", "i_size", &at.inode_size))
        session->region.header->mappings = at;
    uint64_t pointer = 0;
    if (btf && add_offset(btf, "task_struct", "thread", &pointer) &&
        add_offset(btf, "thread_struct", arch_native()->kernel.thread_pointer, &pointer))
        session->region.header->thread_pointer_way = pointer;
    btf__free(btf);
}
