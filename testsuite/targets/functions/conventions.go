// Prints what a probe on the function of each name should see.
package main

import "fmt"

type Point struct{ X, Y int32 }

type Shop struct{ Sold int }

//go:noinline
func price(count int, unit int, item string) int { return count*unit + len(item) }

//go:noinline
func (shop *Shop) Sell(point Point, rate float64, extra int) (moved Point, total int) {
	shop.Sold++
	return Point{point.Y, point.X}, extra + int(rate)
}

//go:noinline
func onStack(list [3]int, number int) ([2]int, int) { return [2]int{list[2], number}, -number }

type Seller interface {
	Sell(Point, float64, int) (Point, int)
}

// The compiler makes a method for it that jumps to the shop's.
type Branch struct{ *Shop }

var seller Seller = &Branch{&Shop{}}

func main() {
	fmt.Println("price 7 6 4 7 6 4", price(7, 6, "pear"))
	moved, total := seller.Sell(Point{1, -2}, 3, 40)
	fmt.Println("Sell -2 40", moved.X, moved.Y, total)
	fmt.Println("Branch", total)
	pair, _ := onStack([3]int{5, 6, 7}, 8)
	fmt.Println("onStack 7 8", pair[0], pair[1])
}
