// Goroutines, growing stacks, the collector, panics, preemption and profiling signals, all at once.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
)

type node struct {
	next  *node
	value int
	bulk  [20]int
}

//go:noinline
func descend(n int) *node {
	if n == 0 {
		return &node{}
	}
	copied := *descend(n - 1)
	return &node{next: &copied, value: copied.value + n}
}

//go:noinline
func load(p *node) int { return p.value }

//go:noinline
func divide(a, b int) int { return a / b }

//go:noinline
func survive(f func()) (recovered int) {
	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	f()
	return 0
}

// The collector can stop this only with a signal.
//
//go:noinline
func spin(stop *int32) (turns int32) {
	for turns = 0; atomic.LoadInt32(stop) == 0; turns++ {
	}
	return turns
}

// The same, with a loop that starts at the function's entry, so that a probe there lies in it.
//
//go:noinline
func bareSpin(stop *int32) {
	for atomic.LoadInt32(stop) == 0 {
	}
}

func main() {
	if len(os.Args) > 1 {
		var stop int32
		done := make(chan bool)
		go func() { done <- true; bareSpin(&stop); done <- true }()
		<-done
		for i := 0; i < 5; i++ {
			runtime.GC()
		}
		atomic.StoreInt32(&stop, 1)
		fmt.Println(<-done)
		return
	}
	runtime.GOMAXPROCS(3)
	// Under emulation, with every function probed, a deep stack's sample outlasts the usual 10 ms, and its thread runs nothing else.
	if rate, err := strconv.Atoi(os.Getenv("TSCRIPT_TEST_PROFILE_RATE")); err == nil {
		runtime.SetCPUProfileRate(rate)
	} else {
		pprof.StartCPUProfile(io.Discard)
	}
	var stop int32
	var sum, panics int64
	var workers, spinner sync.WaitGroup
	spinner.Add(1)
	go func() { defer spinner.Done(); spin(&stop) }()
	for i := 0; i < 20; i++ {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for j := 0; j < 10; j++ {
				atomic.AddInt64(&sum, int64(load(descend(99))))
				atomic.AddInt64(&panics, int64(survive(func() { load(nil) })+survive(func() { divide(j, 0) })))
			}
			runtime.GC()
		}()
	}
	workers.Wait()
	atomic.StoreInt32(&stop, 1)
	spinner.Wait()
	pprof.StopCPUProfile()
	fmt.Println(sum, panics)
}
