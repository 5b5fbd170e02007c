/* Two threads, each of which takes a lock TURNS times and changes two globals under it. Neither may lose the other's
 * change or see half of one. TAKE and GIVE stand for the accesses of a global's lock, of a worker in the kernel, or of a
 * slot of the calls in progress.
 *
 * An attempt that fails only loads, and so does a look at a taken lock. That can order nothing, and is left out. */

#define LOCK   0
#define FIRST  1
#define SECOND 2

#define PLACES         3
#define LARGEST(place) ((place) == LOCK -> 1 : 2 * TURNS)
#define IS_SOUND       (!has_misread && cell[FIRST] == 2 * TURNS && cell[SECOND] == 2 * TURNS)
#include "memory.pml"

active [2] proctype thread()
{
    byte turn, count;

    atomic {
        begin_thread();
        for (turn : 1 .. TURNS) {
            compare_and_swap(TAKE, LOCK, count);
            load(PLAIN, FIRST, count);
            check(SECOND, count);
            store(PLAIN, FIRST, count + 1);
            store(PLAIN, SECOND, count + 1);
            store(GIVE, LOCK, 0);
            count = 0
        }
        end_thread()
    }
}
