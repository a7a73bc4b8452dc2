// A Go function calls a C function of the same program. Each line is answered with the result.
package main

/*
#include <sys/prctl.h>
static volatile long base = 100;
__attribute__((noipa)) long c_price(void) { return base + 100; }
static void allow_tracing(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
)

//go:noinline
func price() int { return int(C.c_price()) + 1000 }

func main() {
	C.allow_tracing()
	fmt.Println()
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		fmt.Println(price())
	}
}
