// Takes a signal, whose handler runs with every signal blocked, and then needs its handler for SIGSEGV.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	<-signals
	defer func() { fmt.Println("recovered", recover() != nil) }()
	var absent *int
	*absent = 1
}
