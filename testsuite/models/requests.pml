/* A thread makes REQUESTS requests of the supervisor, which hears as many through /proc/PID/mem while the thread runs.
 * The supervisor may act only on a request as it was made, and the thread may take only the answer to its own.
 *
 * The exception is a wait, which the thread can give up at any time. Hearing that wrongly does no harm. */

#define KIND     0
#define SERIAL   1
#define ARGUMENT 2 /* the same number as the serial */
#define RESULT   3
#define ANSWERED 4

#define NONE   0
#define WAIT   1
#define ACTION 2

#define result_for(kind, argument) (2 * (argument) + (kind))

/* A bit for each serial */
byte actions_asked, actions_done;

#define PLACES         5
#define LARGEST(place) ((place) == KIND -> ACTION : REQUESTS)
#define IS_SOUND       (!has_misread && actions_done == actions_asked)
#include "memory.pml"

active proctype target()
{
    byte serial, kind, answered;

    atomic {
        begin_thread();
        for (serial : 1 .. REQUESTS) {
            select (kind : WAIT .. ACTION);
            actions_asked = actions_asked | (kind == ACTION) << serial;
            store(PLAIN, ARGUMENT, serial);
            store(NUMBER_REQUEST, SERIAL, serial);
            store(MAKE_REQUEST, KIND, kind);
            if
            :: load(AWAIT_ANSWER, ANSWERED, answered);
                assume(answered == serial);
                check(RESULT, result_for(kind, serial))
            :: kind == WAIT
            fi;
            store(END_REQUEST, KIND, NONE);
            kind = 0;
            answered = 0
        }
        end_thread()
    }
}

/* A read that request_read() rejects leads to nothing, and is left out. The loads of one call come in any order. */
active proctype supervisor()
{
    byte turn, kind, serial, argument, again;

    atomic {
        begin_thread();
        do
        :: turn < REQUESTS ->
            load(PLAIN, SERIAL, serial);
            barrier(AFTER_READING);

            load(PLAIN, KIND, kind);
            check(SERIAL, serial);
            load(PLAIN, ARGUMENT, argument);
            load(PLAIN, ANSWERED, again);
            assume(kind != NONE && again != serial);
            again = 0;
            barrier(AFTER_READING);

            load(PLAIN, SERIAL, again);
            assume(again == serial);
            again = 0;
            barrier(AFTER_READING);

            has_misread = has_misread || (kind == ACTION && argument != serial);
            actions_done = actions_done | (kind == ACTION) << serial;
            barrier(BEFORE_WRITING);
            store(PLAIN, RESULT, result_for(kind, argument));
            barrier(BEFORE_WRITING);
            store(PLAIN, ANSWERED, serial);
            kind = 0;
            serial = 0;
            argument = 0;
            turn++
        :: break
        od;
        turn = 0;
        end_thread()
    }
}
