/* A program that ends at once, after a marker and a call that nothing else in its start-up makes. */
#include <sys/sdt.h>
#include <unistd.h>

int main(void)
{
    STAP_PROBE(bench, hit);
    return getpgid(0) < 0;
}
