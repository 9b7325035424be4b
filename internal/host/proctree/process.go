// Package proctree starts, waits for and ends processes. Apart from front, it is the only
// package that does: it reaps every child of this process, adopted orphans included, so
// os/exec would lose exit statuses beside it.
//
// It also holds the two halves of the pair that makes cleanup survive SIGKILL:
// the front, which the scheduler sees, and the supervisor's link to it.
package proctree

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"muster/internal/host/front"
)

// Spec describes a process to start. It always leads a new process group.
type Spec struct {
	Path string // Found from Argv[0] and Env's PATH when empty.
	Argv []string
	Env  []string
	// A nil stream is /dev/null.
	Stdin, Stdout, Stderr *os.File
	Session               bool // Start a new session too.

	helper  bool
	channel *os.File // Descriptor 3, or nil for none.
}

// Process is a child of this process.
type Process struct {
	pid    int
	done   chan struct{}
	status syscall.WaitStatus
}

// family is this process's children. Its lock is held to start, reap or signal
// one, so a pid that is signalled cannot have been reused.
var family = struct {
	sync.Mutex
	children map[int]*Process
	helpers  map[int]bool  // Process groups that are not part of the command's tree.
	reaping  bool          // Whether reap is running.
	reaped   chan struct{} // Closed and replaced whenever a child is reaped.
}{children: map[int]*Process{}, helpers: map[int]bool{}, reaped: make(chan struct{})}

// Start starts a process. A failure to execute it is an *ExecError.
func Start(spec Spec) (*Process, error) {
	callWitness()
	return start(spec)
}

func start(spec Spec) (*Process, error) {
	path := spec.Path
	if path == "" {
		var err error
		if path, err = LookPath(spec.Argv[0], spec.Env); err != nil {
			return nil, err
		}
	}
	attr := &syscall.ProcAttr{Env: spec.Env, Sys: &syscall.SysProcAttr{Setsid: spec.Session, Setpgid: !spec.Session}}
	for _, f := range []*os.File{spec.Stdin, spec.Stdout, spec.Stderr} {
		if f == nil {
			null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
			if err != nil {
				return nil, fmt.Errorf("start %s: %w", spec.Argv[0], err)
			}
			defer null.Close()
			f = null
		}
		attr.Files = append(attr.Files, f.Fd())
	}
	if spec.channel != nil {
		attr.Files = append(attr.Files, spec.channel.Fd())
	}

	family.Lock()
	defer family.Unlock()
	pid, err := syscall.ForkExec(path, spec.Argv, attr)
	runtime.KeepAlive(spec)
	if err != nil {
		return nil, execFailure(spec.Argv[0], path, err)
	}
	p := &Process{pid: pid, done: make(chan struct{})}
	family.children[pid] = p
	if spec.helper {
		family.helpers[pid] = true
	}
	keepReaping()
	return p, nil
}

// keepReaping starts reap unless it is running. The caller holds family's lock.
func keepReaping() {
	if !family.reaping {
		family.reaping = true
		go reap()
	}
}

// reap collects children until there are none. It blocks without collecting
// (WNOWAIT), so that pids are only ever freed under the lock.
func reap() {
	for {
		var info unix.Siginfo
		_ = unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT, nil) // collect sees any error again.
		if !collect() {
			return
		}
	}
}

// collect reaps the children that have ended, and reports whether any remain.
func collect() bool {
	family.Lock()
	defer family.Unlock()
	close(family.reaped)
	family.reaped = make(chan struct{})
	// The bound lets a sweep take the lock while a tree forks and dies without pause.
	for range 256 {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			family.reaping = false
			return false
		}
		if pid <= 0 {
			break
		}
		if p := family.children[pid]; p != nil {
			delete(family.children, pid)
			p.status = status
			close(p.done)
		}
	}
	return true
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal signals the process alone, unless it has ended.
func (p *Process) Signal(sig syscall.Signal) {
	family.Lock()
	defer family.Unlock()
	if family.children[p.pid] == p {
		_ = syscall.Kill(p.pid, sig) // At worst the process is a zombie already.
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Exit {
	<-p.done
	return exitOf(p.status)
}

func exitOf(status syscall.WaitStatus) Exit {
	exit := Exit{Code: front.ExitCode(status)}
	if status.Signaled() {
		exit.Signal = status.Signal()
	}
	return exit
}

// Exit is how a process ended.
type Exit struct {
	Code   int            // As a shell reports it: 128 + the signal, if there was one.
	Signal syscall.Signal // Zero if the process exited by itself.
}

func (e Exit) String() string {
	if e.Signal != 0 {
		return "was killed by " + signalName(e.Signal)
	}
	return fmt.Sprintf("exited with code %d", e.Code)
}

// signalName gives a name such as SIGTERM.
func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", int(sig))
}
