/* Runs a test of litmus.txt or handovers.txt: two threads without branches, and the values that they are to see. It is
 * "unsound" if they can. test_models.py puts the steps in `settings`, and then the values that places must end with. */

#define MOST_STEPS 8

#define END     0
#define LOAD    1
#define STORE   2
#define ADD     3
#define BARRIER 4

#define field(number) settings[4 * ((_pid - 1) * MOST_STEPS + step) + number]
#define OPERATION     field(0)
#define ORDERING      field(1)
#define PLACE         field(2)
#define VALUE         field(3)

#define ends_right(place) (settings[8 * MOST_STEPS + place] == 0 || settings[8 * MOST_STEPS + place] == cell[place])

#define PLACES         4
#define LARGEST(place) 2
#define IS_SOUND       !(ends_right(0) && ends_right(1) && ends_right(2) && ends_right(3))
#include "memory.pml"

active [2] proctype thread()
{
    byte step, got;

    atomic {
        begin_thread();
        do
        :: OPERATION == LOAD -> load(ORDERING, PLACE, got); assume(got == VALUE); step++
        :: OPERATION == STORE -> store(ORDERING, PLACE, VALUE); step++
        :: OPERATION == ADD -> fetch_and_add(ORDERING, PLACE, got); assume(got == VALUE); step++
        :: OPERATION == BARRIER -> barrier(ORDERING); step++
        :: OPERATION == END -> break
        od;
        end_thread()
    }
}
