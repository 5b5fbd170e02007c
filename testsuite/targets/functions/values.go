// Prints what a description of the parameters of each function should be.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

type ID string

type Order struct {
	Item  ID
	Sizes []int16
}

var sold = 41

//go:noinline
func show(name string, numbers []int, order *Order) { sold++ }

//go:noinline
func fail(kind int) error {
	return []error{nil, errors.New("no stock"), fmt.Errorf("sell: %w", fs.ErrClosed), syscall.ENOENT}[kind]
}

//go:noinline
func pass(name string, list []string, why error) error {
	fmt.Printf("%q\n", why)
	sold += len(name) + len(list)
	return why
}

func main() {
	defer pass("", nil, errors.New("late"))
	show("pears and plums"[:5], []int{1, -2, 3}, &Order{"a\n", nil})
	fmt.Println(`pears 41 -2 name="pears" numbers=[1, -2, 3] order={.Item="a\n", .Sizes=[]}`)
	show("", []int{1, 2, 3, 4, 5, 6, 7, 8, 9}, &Order{"", []int16{7}})
	fmt.Println(` 42 2 name="" numbers=[1, 2, 3, 4, 5, 6, 7, 8, ...] order={.Item="", .Sizes=[7]}`)
	fmt.Printf("%.3s\n%q\n%q\n", fmt.Sprint(fail(0))[1:], fail(1), fail(2))
	if fail(3) == syscall.ENOENT {
		fmt.Println("ENOENT")
	}
}
