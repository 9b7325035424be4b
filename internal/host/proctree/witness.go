package proctree

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"muster/internal/host/front"
)

// BroadcastWindow is how long a signal waits to be recognised as one that was
// sent to every process, before muster passes it on.
const BroadcastWindow = 100 * time.Millisecond

// broadcastAge is how far apart the parts of one broadcast may be.
const broadcastAge = 2 * time.Second

// witness tells a signal that was sent to every process, as by Slurm and systemd,
// from one that was sent to muster's own, as by pkill. Only the first has reached
// the command. It keeps an idle cat, which looks nothing like muster, dies of
// any signal, and costs a tenth of the memory of another Go process. Where there
// is no cat, every signal is taken to be for muster alone.
var witness struct {
	sync.Mutex
	killed   map[syscall.Signal]time.Time // When each signal last killed the cat.
	received map[syscall.Signal]time.Time // When each signal last came straight to this process.
	present  map[identity]bool            // Those that the SIGTERM which killed the cat has reached.
}

// callWitness starts the first cat, unless that has been done or this process is no supervisor.
var callWitness = func() {}

// Prepare does in advance what the first Start would have to.
func Prepare() { callWitness() }

// keepWitness watches a cat, and starts another whenever it is signalled, until done is closed.
func keepWitness(first *cat, done <-chan struct{}) {
	for c := first; c != nil; c = startCat() {
		sig := c.watch(done)
		if !slices.Contains(front.Signals, sig) {
			return // The cat was not needed any more, or it crashed and the next would crash too.
		}
		present := Tree{}.reachedBy(sig, sinceBoot())
		witness.Lock()
		witness.killed = noted(witness.killed, sig)
		if sig == syscall.SIGTERM {
			witness.present = present
		}
		witness.Unlock()
	}
}

// reachedBy gives the processes that a broadcast at some time since boot is taken to have reached.
// One that has only just started may have been missing from the sender's list. If it has no handler yet,
// a second signal can do no more than the first.
func (t Tree) reachedBy(sig syscall.Signal, at time.Duration) map[identity]bool {
	reached := map[identity]bool{}
	t.walk(func(p proc, _ bool) {
		isNew := at-time.Duration(p.started)*clockTick <= BroadcastWindow+clockTick
		reached[p.identity] = !isNew || catches(p.pid, sig)
	})
	return reached
}

type cat struct {
	*Process
	input *os.File // If this process is killed, the kernel closes the pipe, and the cat ends.
}

// startCat gives nil if none can be started.
func startCat() *cat {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer r.Close()
	p, err := start(Spec{Argv: []string{"cat"}, Env: []string{}, Stdin: r, helper: true})
	if err != nil {
		_ = w.Close()
		return nil
	}
	forbidCore(p.pid)
	return &cat{Process: p, input: w}
}

// watch gives the signal that killed the cat, or 0.
func (c *cat) watch(done <-chan struct{}) syscall.Signal {
	defer c.input.Close()
	defer c.forget()
	select {
	case <-c.done:
		return c.Wait().Signal
	case <-done:
		c.Signal(syscall.SIGKILL)
		c.Wait()
		return 0
	}
}

// forbidCore keeps a process from dumping core. It sets a limit of 1, because a core_pattern pipe
// ignores a limit of 0. That fails where the hard limit is 0, but then no file is written either.
func forbidCore(pid int) {
	_ = unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{Cur: 1, Max: 1}, nil)
}

// noted sets the time of sig to now, in a map that may be nil.
func noted(times map[syscall.Signal]time.Time, sig syscall.Signal) map[syscall.Signal]time.Time {
	if times == nil {
		times = map[syscall.Signal]time.Time{}
	}
	times[sig] = time.Now()
	return times
}

func noteReceived(sig syscall.Signal) {
	witness.Lock()
	defer witness.Unlock()
	witness.received = noted(witness.received, sig)
}

// broadcastSince reports whether sig has gone to every process since a time.
func broadcastSince(sig syscall.Signal, since time.Time) bool {
	witness.Lock()
	defer witness.Unlock()
	return witness.killed[sig].After(since) && witness.received[sig].After(since)
}

// hasHadSIGTERM reports whether a broadcast has given p its SIGTERM.
func (p proc) hasHadSIGTERM() bool {
	witness.Lock()
	defer witness.Unlock()
	killed := witness.killed[syscall.SIGTERM]
	received := witness.received[syscall.SIGTERM]
	return witness.present[p.identity] && killed.Sub(received).Abs() < broadcastAge
}

// Terminated reports whether SIGTERM has just been sent to more than muster's front.
func Terminated() bool {
	witness.Lock()
	defer witness.Unlock()
	killedCat := time.Since(witness.killed[syscall.SIGTERM]) < broadcastAge
	reachedSupervisor := time.Since(witness.received[syscall.SIGTERM]) < broadcastAge
	return killedCat || reachedSupervisor
}
