/* A uprobe's trap parts instructions as a jump would. */
#include "arch/patch/uprobe_place.h"

#include "arch/arm64/patch/sequences.h"

const char UPROBE_HARM_RELEASE[] = "0.0";
const char UPROBE_HARM[] =
    "it lies among instructions that must not be parted, such as a load-exclusive and its store";

bool uprobe_place_is_unsafe(const struct elf_file *file, uint64_t address)
{
    return sequence_obstacle(file, address);
}

bool uprobe_place_find(const struct elf_file *file, uint64_t address, struct uprobe_place *place)
{
    (void)file, (void)address, (void)place;
    return false;
}

/* What the kernel refuses is unsafe anyway, or rare. */
unsigned uprobe_place_doubt(const struct elf_file *file, uint64_t address)
{
    (void)file, (void)address;
    return 0;
}

/* A jump's last byte is none of these. */
bool uprobe_place_is_breakpoint(uint8_t byte)
{
    static const uint32_t BREAKPOINT = 0xd42000a0; /* brk #5 */
    return memchr(&BREAKPOINT, byte, sizeof BREAKPOINT);
}
