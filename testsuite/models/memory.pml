/* A weak memory for two threads, which every model here includes. README.md says how it relates to arm64.
 *
 * A thread does not touch memory itself. It leaves each access in its *window*, and runs on. The process `memory`
 * *performs* the accesses of both windows one at a time, in any order but for these rules:
 *
 *   1. Nothing overtakes an access that acquires, and an access that releases overtakes nothing.
 *   2. A thread's accesses to one place stay in order. But a load may overtake a store, and then gets its value.
 *   3. An atomic change is a load and a separate store. The load can acquire and the store can release, and the other
 *      thread does not write to that place in between. An exchange that fails is a plain load.
 *   4. A sequential load does not overtake the store of an atomic change, if that releases.
 *   5. Nothing crosses a full barrier. Across one that acquires, nothing overtakes a load. Across one that releases, a
 *      store overtakes nothing.
 *   6. A compiler barrier stops nothing. But membarrier(), which is a full barrier in its caller, comes at a moment when
 *      the other thread is not on both sides of one.
 *
 * To run on past a load, a thread guesses its value, and the load is performed only while that is right. A run with a
 * wrong guess never ends, and only runs that end are judged.
 *
 * A model defines these before it includes this file, and then starts a process for each thread:
 *
 *   PLACES           how many places there are, which all start as 0
 *   LARGEST(place)   the largest value that one can have
 *   IS_SOUND         what must hold at the end, of `cell`, `has_misread` and the model's own variables
 *
 * Each access names its *ordering*, which is PLAIN or a name from accesses.txt. test_models.py defines those names and
 * the model's bounds as elements of `settings`, which it fills at run time. So one verifier serves for all the ways of
 * weakening a model. */

#define PLAIN      0
#define ACQUIRE    1
#define RELEASE    2
#define SEQUENTIAL 4
#define COMPILER   8
#define FULL       16
#define REMOTE     32

#define WINDOW 24
#define ANY    15 /* in place of a guess, where the thread waits for the value */

/* The kinds of what a window holds */
#define READ          0
#define CHECK         1 /* a load that needs no guess, as the thread only checks its value */
#define ATOMIC_READ   2
#define WRITE         3
#define ATOMIC_WRITE  4
#define INTERRUPT     5 /* membarrier() */
#define STORE_FENCE   6
#define FENCE         7 /* a compiler barrier */
#define CROSSED_FENCE 8 /* one that something has overtaken */

#define is_load(access)  (access.kind <= ATOMIC_READ)
#define is_store(access) (access.kind == WRITE || access.kind == ATOMIC_WRITE)
#define is_fence(access) (access.kind >= STORE_FENCE)

typedef access {
    unsigned kind : 4;
    unsigned place : 4;
    unsigned value : 4;
    unsigned is_held_back : 1 /* a store by rule 1, or a load by rule 4 */
}

typedef window {
    access at[WINDOW];
    byte count, loads;
    byte result;    /* of a load that the thread waits for */
    short reserved; /* a bit for each place that is between the halves of an atomic change */
    bit has_ended
}

byte cell[PLACES];
window windows[2];
bit has_started, has_misread, is_ruled_out;
hidden byte settings[128];
hidden byte own, chosen, earlier, seen, is_free;

/* ---- What threads do ---- */

#define mine           windows[_pid - 1]
#define begin_thread() has_started
#define end_thread()   mine.has_ended = true

/* Leaves out the runs in which this is false. */
inline assume(condition)
{
    is_ruled_out = is_ruled_out || !(condition);
    !is_ruled_out
}

inline leave_in_window(its_kind, its_place, its_value, held_back)
{
    d_step {
        mine.at[mine.count].kind = its_kind;
        mine.at[mine.count].place = its_place;
        mine.at[mine.count].value = its_value;
        mine.at[mine.count].is_held_back = (held_back) != 0;
        mine.loads = mine.loads + is_load(mine.at[mine.count]);
        mine.count++
    }
}

inline load_as(load_kind, ordering, from, into)
{
    into = ((ordering) & ACQUIRE -> ANY : 0);
    do
    :: into < LARGEST(from) -> into++
    :: break
    od;
    leave_in_window(load_kind, from, into, (ordering) & SEQUENTIAL);
    mine.result = into;
    mine.result != ANY;
    into = mine.result;
    mine.result = 0
}

#define load(ordering, from, into) load_as(READ, ordering, from, into)
#define store(ordering, to, what)  leave_in_window(WRITE, to, what, (ordering) & RELEASE)
/* A plain load, which sets `has_misread` if it gets another value */
#define check(from, wanted) leave_in_window(CHECK, from, wanted, false)

inline fetch_and_add(ordering, counter, old)
{
    load_as(ATOMIC_READ, ordering, counter, old);
    leave_in_window(ATOMIC_WRITE, counter, old + 1, (ordering) & RELEASE)
}

/* One that succeeds in putting 1 in place of 0. `old` is scratch. */
inline compare_and_swap(ordering, word, old)
{
    fetch_and_add(ordering, word, old);
    assume(old == 0)
}

inline barrier(ordering)
{
    if
    :: (ordering) == REMOTE -> mine.count == 0; leave_in_window(INTERRUPT, 0, 0, false); mine.count == 0
    :: (ordering) == FULL -> mine.count == 0
    :: (ordering) == ACQUIRE -> mine.loads == 0
    :: ((ordering) == RELEASE || (ordering) == COMPILER) && mine.count > 0 ->
        leave_in_window(((ordering) == RELEASE -> STORE_FENCE : FENCE), 0, 0, false)
    :: else
    fi
}

/* ---- What memory does ---- */

#define next   windows[own].at[chosen]
#define before windows[own].at[earlier]
#define others windows[1 - own]

/* Says in `is_free` whether the rules let the chosen access be performed now, and in `seen` what a load would get. */
inline apply_rules()
{
    is_free = chosen < windows[own].count && !is_fence(next) && !(is_store(next) && next.is_held_back && chosen > 0) &&
              !((is_store(next) || next.kind == ATOMIC_READ) && others.reserved >> next.place & 1);
    seen = cell[next.place];
    for (earlier : 0 .. (is_free -> chosen : 0) - 1) {
        if
        :: !is_fence(before) && before.place == next.place ->
            seen = (is_store(before) -> before.value : ANY);
            is_free = is_free && next.kind <= CHECK
        :: else
        fi;
        is_free = is_free && !(next.is_held_back && before.kind == ATOMIC_WRITE && before.is_held_back) &&
                  !(is_store(next) && before.kind == STORE_FENCE)
    }
    if
    :: is_load(next) -> is_free = is_free && seen != ANY && (next.kind == CHECK || next.value == ANY || next.value == seen)
    :: next.kind == INTERRUPT ->
        for (earlier : 0 .. others.count - 1) {
            is_free = is_free && others.at[earlier].kind != CROSSED_FENCE
        }
    :: else
    fi
}

/* The entry after the last is all zeros. */
inline take_out()
{
    windows[own].loads = windows[own].loads - is_load(next);
    do
    :: chosen < windows[own].count ->
        next.kind = windows[own].at[chosen + 1].kind;
        next.place = windows[own].at[chosen + 1].place;
        next.value = windows[own].at[chosen + 1].value;
        next.is_held_back = windows[own].at[chosen + 1].is_held_back;
        chosen++
    :: else -> break
    od;
    windows[own].count--
}

inline perform()
{
    if
    :: is_store(next) ->
        printf("thread %d stores %d in place %d\n", own, next.value, next.place);
        cell[next.place] = next.value
    :: is_load(next) ->
        printf("thread %d loads %d from place %d\n", own, seen, next.place);
        windows[own].result = (next.value == ANY -> seen : windows[own].result);
        has_misread = has_misread || (next.kind == CHECK && seen != next.value)
    :: else -> printf("thread %d calls membarrier()\n", own)
    fi;
    windows[own].reserved = windows[own].reserved ^ (next.kind == ATOMIC_READ || next.kind == ATOMIC_WRITE) << next.place;
    for (earlier : 0 .. chosen - 1) {
        before.kind = (before.kind == FENCE -> CROSSED_FENCE : before.kind)
    }
    do
    :: take_out();
        chosen = 0;
        if
        :: is_fence(next)
        :: else -> break
        fi
    od;
    skip
}

/* It moves only once both threads have run as far ahead as they can, which leaves out no order and saves states. */
active proctype memory()
{
    byte number;
    bool is_sound;

    c_code {
        char *text = getenv("SETTINGS");
        for (int i = 0; *text; i++)
            settings[i] = strtol(text, &text, 10);
    };
    has_started = true;
    do
    :: atomic {
        timeout && !is_ruled_out && windows[0].count + windows[1].count > 0;
        do
        :: number + 1 < windows[0].count + windows[1].count -> number++
        :: break
        od;
        d_step {
            own = number >= windows[0].count;
            chosen = number - own * windows[0].count;
            number = 0;
            apply_rules();
            if
            :: is_free -> perform()
            :: else
            fi
        }
    }
    :: windows[0].has_ended && windows[1].has_ended && windows[0].count + windows[1].count == 0 -> break
    od;
    is_sound = IS_SOUND;
    assert(is_sound)
}
