// Answers GET /?N with twice N, which passes through one Go function and one C function.
package main

// __attribute__((noinline, weak)) long add(long first, long second) { return first + second; }
import "C"

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
)

var calls uint64

//go:noinline
func parse(text string) int {
	number, _ := strconv.Atoi(text)
	return number
}

// The test redirects parse to this function.
//
//go:noinline
func parseAndCount(text string) int {
	atomic.AddUint64(&calls, 1)
	number, _ := strconv.Atoi(text)
	return number
}

func double(response http.ResponseWriter, request *http.Request) {
	number := C.long(parse(request.URL.RawQuery))
	fmt.Fprintln(response, C.add(number, number))
}

func main() {
	// Without a call, the linker would drop the function.
	port := parseAndCount(os.Args[1])
	log.Fatal(http.ListenAndServe(fmt.Sprint("127.0.0.1:", port), http.HandlerFunc(double)))
}
