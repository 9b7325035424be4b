package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
)

// actRole lets the test binary stand in for a program that a test needs, when
// E2E_ROLE names one. It does not return then.
func actRole() {
	if os.Getenv("E2E_ROLE") != "board" {
		return
	}
	value := func(name string) string {
		for i, arg := range os.Args {
			if v, ok := strings.CutPrefix(arg, name+"="); ok {
				return v
			} else if arg == name {
				return os.Args[i+1]
			}
		}
		return ""
	}
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	panic(http.ListenAndServe(net.JoinHostPort(value("--host"), value("--port")), answer))
}
