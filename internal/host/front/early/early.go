// Package early runs the front, in a program that imports it, before the other packages are
// initialised. The front needs none of them unless its supervisor crashes, and they
// are most of the time and memory that starting takes. See package front on imports.
package early

import (
	"os"
	"slices"
	"syscall"

	"muster/internal/host/front"
)

func init() {
	if front.Supervised() {
		// Otherwise a signal to every process would kill the supervisor while the libraries are read from disk.
		// It takes half a millisecond, which another core can spend.
		go front.Notify()
		return
	}
	needsFront := len(os.Args) >= 2 && slices.Contains([]string{"run", "serve", "launch"}, os.Args[1])
	// Children that came with an exec must be noted first, so that they are spared after a crash. main does that.
	if !needsFront || hasChildren() {
		return
	}
	ending, err := front.Run(os.Args, os.Environ())
	if err == nil && ending.Stands() {
		os.Exit(front.ExitCode(ending.Status))
	}
	front.Crashed = ending // After an error, the command tries again and reports it.
}

func hasChildren() bool {
	const anyChild = 0
	const withoutReaping = syscall.WEXITED | syscall.WNOHANG | syscall.WNOWAIT
	_, _, errno := syscall.RawSyscall6(syscall.SYS_WAITID, anyChild, 0, 0, withoutReaping, 0, 0)
	return errno != syscall.ECHILD
}
