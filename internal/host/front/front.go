// Package front is the process that the scheduler sees. It starts this program
// again as the supervisor, passes signals on to it, and waits for its end.
//
// Go initialises a package once its imports are ready, so this one is usable before
// the stores' libraries are. Importing fmt, strings or x/sys/unix would undo that.
package front

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Self is a path to this program that holds even if its file is replaced or
// deleted, as YARN deletes a finished container's files.
const Self = "/proc/self/exe"

const (
	// LinkVariable gives the supervisor the descriptor of its link to the front.
	LinkVariable = "_MUSTER_FRONT_FD"
	// InitVariable is set if the front is PID 1.
	InitVariable = "_MUSTER_FRONT_IS_INIT"
	// FinishedMark ends what a supervisor writes, and follows a byte with its exit code. Without the mark,
	// an exit code may be a crash's rather than the command's.
	FinishedMark = 0
	// exitPatience is the least time that a supervisor gets to exit once it has finished. The kernel lets
	// no process end while one of its threads waits for an answer from a FUSE mount that hangs.
	exitPatience = 5 * time.Second
)

// Ending is how a supervisor ended.
type Ending struct {
	Status  syscall.WaitStatus
	Written []byte // Everything that the supervisor wrote to its link.
}

// Finished reports whether the supervisor cleaned up, and its exit code stands.
func (e *Ending) Finished() bool {
	return len(e.Written) > 1 && e.Written[len(e.Written)-1] == FinishedMark
}

// Stands reports whether the supervisor's status is muster's own, and nothing is left to clean up.
// A signal that asks for a stop can kill a supervisor only before that has started anything.
func (e *Ending) Stands() bool {
	return e.Finished() || slices.Contains(stopSignals, e.Status.Signal())
}

// ExitCode is as a shell reports it: 128 + the signal, if there was one.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// Crashed is set if the supervisor was run before main, and did not finish.
var Crashed *Ending

// Supervised reports whether this process was started by a front.
func Supervised() bool {
	_, set := os.LookupEnv(LinkVariable)
	return set
}

// BecomeSubreaper makes this process adopt the orphans among its descendants.
func BecomeSubreaper() error {
	const setChildSubreaper = 36
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0); errno != 0 {
		return os.NewSyscallError("become a subreaper (Linux 3.4 or later is needed)", errno)
	}
	return nil
}

// Run runs a supervisor to its end, and meanwhile reaps every child. An error means that none was started.
func Run(args, env []string) (*Ending, error) {
	if err := BecomeSubreaper(); err != nil {
		return nil, err
	}
	supervisor, link, err := start(args, env)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(link)
	// This takes most of a millisecond, in which the supervisor starts. It runs nothing until it gets the byte,
	// or on a busy host a scheduler's warning could be lost while the command already runs.
	signals := Notify()
	_, _ = syscall.Write(link, []byte{0}) // If the supervisor is dead, it is about to be reaped.
	defer time.AfterFunc(Settled, ReleaseProgramPages).Stop()

	return await(supervisor, link, signals), nil
}

// start starts the supervisor, and gives the front's end of the link to it.
func start(args, env []string) (pid, link int, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, 0, os.NewSyscallError("make a link to the supervisor", err)
	}
	syscall.CloseOnExec(fds[0])
	defer syscall.Close(fds[1])
	// The other end keeps its number, so that it displaces no descriptor that
	// the command is meant to inherit.
	env = append(env[:len(env):len(env)], LinkVariable+"="+strconv.Itoa(fds[1]))
	if os.Getpid() == 1 {
		env = append(env, InitVariable+"=1")
	}
	attr := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
	pid, err = syscall.ForkExec(Self, args, attr)
	if err != nil {
		_ = syscall.Close(fds[0])
		return 0, 0, &os.PathError{Op: "start the supervisor from", Path: Self, Err: err}
	}
	return pid, fds[0], nil
}

// await writes each signal's number to the link, until the supervisor has exited or is unable to.
func await(supervisor, link int, signals <-chan os.Signal) *Ending {
	reaped := make(chan syscall.WaitStatus, 1)
	go func() { reaped <- reapUntil(supervisor) }()
	looks := time.NewTicker(exitPatience)
	defer looks.Stop()
	ending := &Ending{}
	for {
		select {
		case sig := <-signals:
			number := byte(sig.(syscall.Signal))
			_, _ = syscall.Write(link, []byte{number}) // If the supervisor is dead, it is about to be reaped.
		case ending.Status = <-reaped:
			ending.drain(link)
			return ending
		case <-looks.C:
			if ending.Finished() {
				code := ending.Written[len(ending.Written)-2]
				ending.Status = syscall.WaitStatus(code) << 8 // As wait reports an exit.
				return ending
			}
			ending.drain(link)
		}
	}
}

func reapUntil(supervisor int) (status syscall.WaitStatus) {
	for {
		if pid, err := syscall.Wait4(-1, &status, 0, nil); pid == supervisor || err == syscall.ECHILD {
			return status
		}
	}
}

// drain adds what the supervisor has written to its link since the last call.
func (e *Ending) drain(link int) {
	var chunk [512]byte
	for {
		n, _ := syscall.Read(link, chunk[:]) // A reset only means that the supervisor left a signal unread.
		if n <= 0 {
			return
		}
		e.Written = append(e.Written, chunk[:n]...)
	}
}
