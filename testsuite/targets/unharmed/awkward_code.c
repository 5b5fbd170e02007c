/* A process whose code cannot be patched, in the way that the argument names. The trouble is with the page of
 * late(), so early() has been patched by then. Each line of input is answered with the state of early(). */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PAGE = 4096
};

#ifdef __x86_64__
#define RETURN(value) "mov $" #value ", %eax; ret"
#else
#define RETURN(value) "mov w0, " #value "; ret"
#endif

__attribute__((visibility("hidden"))) int early(void), late(void);
extern char __executable_start[];
__asm__(".text; .p2align 12\n"
        ".type early, @function; early: " RETURN(1) "; .size early, . - early\n"
                                                    ".p2align 12; .skip 8192\n"
                                                    ".type late, @function; late: " RETURN(
                                                        2) "; .size late, . - late\n"
                                                           ".p2align 12");

int main(int count, char **arguments)
{
    char *page = (char *)late;
    char original[5];
    memcpy(original, (void *)early, sizeof original);
    if (count < 2 ||
        (strcmp(arguments[1], "shared") == 0 &&
         mmap(page, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, open(arguments[0], O_RDONLY),
              page - __executable_start) != page) ||
        (strcmp(arguments[1], "unmapped") == 0 && munmap(page, PAGE) != 0))
        return 1;
    if (strcmp(arguments[1], "changed") == 0 && mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0)
        page[1]++;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);)
        puts(early() == 1 && memcmp(original, (void *)early, sizeof original) == 0 ? "intact" : "patched");
    puts("unharmed");
    return 0;
}
