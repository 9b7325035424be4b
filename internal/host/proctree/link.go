package proctree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"muster/internal/host/front"
)

// Request is something that the outside world asks of the supervisor.
type Request struct {
	// Signal is the signal received, or the one that the event stands for.
	Signal syscall.Signal
	// Forward marks a signal that is meant for the command. All others ask for a stop.
	Forward bool
	Why     string // Such as "received SIGTERM".
	// Hurry says that the stop may take no longer than Within, whatever the grace.
	Hurry  bool
	Within time.Duration
}

// Link is the supervisor's end of its connection to the front.
type Link struct {
	Requests    <-chan Request
	FrontIsInit bool // The front is PID 1.

	file     *os.File
	heard    chan heardSignal
	requests chan Request
	closed   context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup
}

// Attach makes this process the supervisor of the front that started it.
func Attach() (*Link, error) {
	fd, err := strconv.Atoi(os.Getenv(front.LinkVariable))
	if err != nil {
		return nil, fmt.Errorf("%s is muster's own variable; unset it", front.LinkVariable)
	}
	if err := front.BecomeSubreaper(); err != nil {
		return nil, err
	}
	unix.CloseOnExec(fd)
	l := &Link{
		FrontIsInit: os.Getenv(front.InitVariable) != "",
		file:        os.NewFile(uintptr(fd), "link"),
		heard:       make(chan heardSignal),
		requests:    make(chan Request),
	}
	if _, err := l.file.Read(make([]byte, 1)); err != nil { // The front sends a byte once it catches signals.
		return nil, errors.New("stopped before anything had started")
	}
	l.Requests = l.requests
	// No other process may inherit these variables.
	_ = os.Unsetenv(front.LinkVariable)
	_ = os.Unsetenv(front.InitVariable)
	l.closed, l.cancel = context.WithCancel(context.Background())
	// Under this name `killall -9 muster` takes the front alone, and cleanup still runs.
	_ = os.WriteFile("/proc/self/comm", []byte("supervisor"), 0)

	signals := front.Notify()
	l.workers.Go(func() { l.readSignals(signals) })
	l.workers.Go(l.readFront)
	l.workers.Go(l.sortSignals)
	callWitness = sync.OnceFunc(func() {
		first := startCat()
		l.workers.Go(func() { keepWitness(first, l.closed.Done()) })
	})
	return l, nil
}

// Note leaves a value for the front to find in a Crash.
func (l *Link) Note(key, value string) {
	_ = json.NewEncoder(l.file).Encode(map[string]string{key: value}) // With the front gone, nobody needs it.
}

// Close tells the front that cleanup is complete, and with which code this process is about to exit.
func (l *Link) Close(code int) {
	_, _ = l.file.Write([]byte{byte(code), front.FinishedMark})
	l.cancel()
	_ = l.file.Close()
	l.workers.Wait()
}

func (l *Link) deliver(r Request) {
	select {
	case l.requests <- r:
	case <-l.closed.Done():
	}
}

func (l *Link) hear(h heardSignal) {
	select {
	case l.heard <- h:
	case <-l.closed.Done():
	}
}

// readFront handles the signals that the front passes on, one byte each, and then the front's death.
func (l *Link) readFront() {
	b := make([]byte, 1)
	for {
		if _, err := l.file.Read(b); err != nil {
			break
		}
		l.hear(heardSignal{sig: syscall.Signal(b[0])})
	}
	// What has killed the front may be about to kill this process too, as with a whole container or unit. To say
	// goodbye in that moment would make a lost host pass for a preemption, which no limit on restarts counts.
	if l.FrontIsInit { // The kernel ends every process with it.
		return
	}
	select {
	case <-time.After(BroadcastWindow):
		l.hear(heardSignal{sig: syscall.SIGKILL})
	case <-l.closed.Done():
	}
}

// readSignals handles signals sent straight to the supervisor, as by systemd and Slurm.
func (l *Link) readSignals(signals chan os.Signal) {
	for {
		select {
		case received := <-signals:
			sig := received.(syscall.Signal)
			noteReceived(sig)
			l.hear(heardSignal{sig: sig, direct: true})
		case <-l.closed.Done():
			return
		}
	}
}

// HoldLifeline makes the end of standard input a request to stop.
func (l *Link) HoldLifeline() {
	go func() { // Not awaited: a read of standard input cannot be interrupted.
		_, _ = io.Copy(io.Discard, os.Stdin) // An error is as final as the end.
		l.deliver(Request{Signal: syscall.SIGHUP, Why: "the lifeline closed"})
	}()
}
