// Calls work() 100,000 times as root and as many as user 1000. Then it says whether it shares any memory.
package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"syscall"
)

var total int

//go:noinline
func work(number int) {
	total += number
}

func keepBusy() {
	for i := 0; i < 100000; i++ {
		work(i)
	}
}

func main() {
	runtime.LockOSThread()
	keepBusy()
	if err := syscall.Setuid(1000); err != nil {
		panic(err)
	}
	keepBusy()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		panic(err)
	}
	fmt.Println("shares", regexp.MustCompile(` r..s `).Match(maps))
}
