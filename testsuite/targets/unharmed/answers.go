// Calls work() a hundred times for each line of its input.
package main

import (
	"bufio"
	"fmt"
	"os"
)

var total int

//go:noinline
func work(number int) {
	total += number
}

func main() {
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		for i := 0; i < 100; i++ {
			work(i)
		}
	}
	fmt.Println("unharmed")
}
