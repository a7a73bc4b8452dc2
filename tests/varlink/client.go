// Drives hotpatchd through bindings that Debian's Go generator made from the interface file.
// Usage: client SOCKET PID PATCH. After each step it prints a line, and waits for one.
package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strconv"

	hp "iohotpatch"

	"github.com/varlink/go/varlink"
)

var input = bufio.NewReader(os.Stdin)

func check(err error) {
	if err != nil {
		fmt.Printf("error: %#v\n", err)
		os.Exit(1)
	}
}

func report(values ...interface{}) {
	fmt.Println(values...)
	input.ReadString('\n')
}

func main() {
	ctx := context.Background()
	link, err := varlink.NewConnection(ctx, "unix:"+os.Args[1])
	check(err)
	pid, err := strconv.ParseInt(os.Args[2], 10, 64)
	check(err)
	bytes, err := os.ReadFile(os.Args[3])
	check(err)
	patch, name, all := base64.StdEncoding.EncodeToString(bytes), "fix", true

	var product string
	check(link.GetInfo(ctx, nil, &product, nil, nil, nil))
	change, _, _, _, _, _, err := hp.Apply().Call(ctx, link, &pid, nil, nil, nil, patch, &name, nil)
	check(err)
	report(product, change.Changed, change.Sites[0].Place)

	_, _, _, _, _, _, err = hp.Redirect().Call(ctx, link, &pid, nil, nil, nil,
		[]hp.Edit{{Site: "missing", Value: "g"}}, nil, nil)
	_, isRefused := err.(*hp.Refused)
	_, _, _, _, _, _, err = hp.Revert().Call(ctx, link, &pid, nil, nil, nil, &name, nil, nil)
	check(err)
	report(isRefused)

	receive, err := hp.Apply().Send(ctx, link, varlink.More, nil, nil, nil, &all, patch, &name, nil)
	check(err)
	_, _, _, progress, _, _, flags, err := receive(ctx)
	var results *[]hp.Result
	for err == nil && flags&varlink.Continues != 0 {
		_, _, results, _, _, _, flags, err = receive(ctx)
	}
	check(err)
	report(progress.Total, (*results)[0].Outcome)

	_, _, _, _, _, _, err = hp.Install().Call(ctx, link, patch, &name, nil)
	check(err)
	patches, exposed, _, err := hp.Status().Call(ctx, link)
	check(err)
	_, changed, _, _, _, _, err := hp.Uninstall().Call(ctx, link, name, nil)
	check(err)
	report(patches[0].Cves[0], patches[0].Processes[0].State, exposed, *changed)
}
