package proctree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const dumpPatience = 2 * time.Second

// DumpPythonStacks makes each Python process in the tree print its threads'
// stacks and die, through the fault handler that PYTHONFAULTHANDLER installs. It
// leaves alone those that spare names, and calls announce before each of the others prints.
//
// The processes are frozen first and then released one at a time, so that stacks do not
// interleave and no process unwinds because another has died.
func (t Tree) DumpPythonStacks(ctx context.Context, spare func(pid int) bool, announce func(pid int)) {
	var pythons []proc
	t.walk(func(p proc, _ bool) {
		if !spare(p.pid) && hasFaultHandler(p.pid) && !p.isCleaner() {
			pythons = append(pythons, p)
			p.signal(syscall.SIGSTOP)
		}
	})
	for _, p := range pythons {
		if ctx.Err() != nil {
			p.signal(syscall.SIGCONT)
			continue
		}
		forbidCore(p.pid)
		announce(p.pid)
		p.signal(syscall.SIGABRT)
		p.signal(syscall.SIGCONT)
		p.awaitDeath(ctx)
	}
}

func (p proc) awaitDeath(ctx context.Context) {
	for deadline := time.Now().Add(dumpPatience); time.Now().Before(deadline) && ctx.Err() == nil; {
		if now, ok := readProc(p.pid); !ok || now.zombie || now.identity != p.identity {
			return
		}
		time.Sleep(adoptionPoll)
	}
}

// hasFaultHandler reports whether pid is a Python that catches SIGABRT.
func hasFaultHandler(pid int) bool {
	dir := fmt.Sprintf("/proc/%d/", pid)
	exe, _ := os.Readlink(dir + "exe") // An unreadable process is no Python of ours.
	if !strings.HasPrefix(filepath.Base(exe), "python") && !HasLoaded(pid, "/libpython") {
		return false
	}
	return catches(pid, syscall.SIGABRT)
}
