// Calls a function while its goroutine is preempted again and again, and prints how often it did.
package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
)

var calls int
var done int32

//go:noinline
func bump() {
	calls++
}

func main() {
	runtime.GOMAXPROCS(2)
	go func() {
		for calls < 5000 {
			bump()
		}
		atomic.StoreInt32(&done, 1)
	}()
	var statistics runtime.MemStats
	for atomic.LoadInt32(&done) == 0 {
		runtime.ReadMemStats(&statistics) // This stops the world.
	}
	fmt.Println(calls)
}
