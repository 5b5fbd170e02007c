/* Every access to memory that another thread or process may be using at the same time goes through one of
 * these. They are the same on every machine, and freestanding. codegen/bpf/memory.c gives them their meaning
 * in BPF.
 *
 * A writer fills something in, and then says so with STORE_RELEASE. A reader that sees that store through
 * LOAD_ACQUIRE also sees all that was filled in. Some machines do this for every load and store, so no test
 * there can show that one of the two is missing. testsuite/models checks the protocols in its stead.
 *
 * On other machines, all but the unordered accesses fault at an address that is not aligned. So a place whose
 * offset a target could have written comes from region_aligned_at() or region_place(). */
#pragma once

/* No later access happens before it. */
#define LOAD_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
/* No earlier access happens after it. */
#define STORE_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* One whole access, in no particular order. For a value that says nothing about any other memory: a counter,
 * a hint, or a length that must be read only once. */
#define LOAD_UNORDERED(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE_UNORDERED(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

/* These give the old value, and both acquire and release. They are no full barrier: a later access may come
 * between their load and their store. An exchange that fails orders nothing, and in BPF an addition acquires
 * only if its value is used. */
#define FETCH_AND_ADD(place, value) __sync_fetch_and_add(&(place), value)
#define COMPARE_AND_SWAP(place, expected, value) __sync_val_compare_and_swap(&(place), expected, value)
/* Acquires, and also stays behind the store of an earlier one of those two. */
#define LOAD_SEQUENTIAL(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)

/* For accesses that cannot be marked, such as those that a system call makes. The first makes all earlier
 * loads acquire, and the second makes all later stores release. BPF has neither. */
#define ACQUIRE_BARRIER() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define RELEASE_BARRIER() __atomic_thread_fence(__ATOMIC_RELEASE)

/* Binds the compiler, and not the processor. That is enough where the kernel supplies the rest: whoever takes
 * over from a thread that was killed sees all the stores that it made, and membarrier() acts as a full
 * barrier in every other thread. */
#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")
/* Keeps every later access behind every earlier one, even a load behind a store. BPF has none. */
#define FULL_BARRIER() __atomic_thread_fence(__ATOMIC_SEQ_CST)
