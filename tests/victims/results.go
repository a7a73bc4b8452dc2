// Functions with each kind of result. Each line is answered with what they return.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"syscall"
)

//go:noinline
func count(s string) int { fmt.Print(""); return len(s) }

//go:noinline
func allowed(s string) bool { fmt.Print(""); return len(s) > 0 }

//go:noinline
func parse(s string) (int, error) { fmt.Print(""); return len(s), errors.New("bad") }

//go:noinline
func name(s string) string { fmt.Print(""); return s }

//go:noinline
func share(s string) float64 { fmt.Print(""); return float64(len(s)) / rates.divisor }

//go:noinline
func find(s string) *string { fmt.Print(""); return &s }

//go:noinline
func check(s string) error { fmt.Print(""); return errors.New(s) }

var hook = count

var rates = struct{ unused, divisor float64 }{1, 2}

func main() {
	const setPtracer = 0x59616d61
	syscall.RawSyscall(syscall.SYS_PRCTL, setPtracer, ^uintptr(0), 0)
	fmt.Println()
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		s := in.Text()
		n, err := parse(s)
		fmt.Println(count(s), allowed(s), n, err, name(s), share(s), *find(s), check(s), hook(s))
	}
}
