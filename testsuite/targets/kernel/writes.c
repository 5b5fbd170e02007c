/* writes COUNT: calls write COUNT times. Every fourth call is on descriptor 8, and the others are on 7. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int null = open("/dev/null", O_WRONLY);
    if (argc != 2 || null < 0 || dup2(null, 7) < 0 || dup2(null, 8) < 0)
        return 2;
    for (long i = 0, count = atol(argv[1]); i < count; i++)
        if (write(i % 4 == 3 ? 8 : 7, "abc", 3) != 3)
            return 1;
    return 0;
}
