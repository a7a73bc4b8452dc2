// Calls price from goroutines at many depths, and answers each line with its result.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"syscall"
)

//go:noinline
func leaf(x int) int { return x * 3 }

//go:noinline
func price(x int) int { return leaf(x) + 1000 }

//go:noinline
func fixed(x int) int { return leaf(x) + 2000 }

func work(depth int) {
	if depth > 0 {
		work(depth - 1)
		return
	}
	if p := price(1); p != 1003 && p != 2003 {
		panic(p)
	}
	runtime.Gosched()
}

func main() {
	const setPtracer = 0x59616d61
	syscall.RawSyscall(syscall.SYS_PRCTL, setPtracer, ^uintptr(0), 0)
	for i := 0; i < 50; i++ {
		go func(depth int) {
			for {
				work(depth)
			}
		}(i)
	}
	fmt.Println()
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		runtime.GC()
		fixed(0)
		fmt.Println(price(0))
	}
}
