// Goroutines that recurse, so that their stacks are moved while calls are in progress.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		runtime.Gosched()
		return 0
	}
	return descend(depth-1) + 3
}

func main() {
	results := make(chan int)
	for i := 0; i < 4; i++ {
		go func() { results <- descend(999) }()
	}
	fmt.Println("total", <-results+<-results+<-results+<-results)
}
