// Package retryworker runs transfers in the background: once an interval, again after
// a failure, and at once for a caller who waits for as long as they progress.
package retryworker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"muster/internal/blob"
	"muster/internal/host/room"
	"muster/internal/retry"
)

// A Pass does whatever is due, and costs the store nothing if nothing is.
type Pass func(ctx context.Context) error

// ErrFinished is a Pass's way to say that its worker has no more to do, ever.
var ErrFinished = errors.New("finished")

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 3 * time.Second
	// refusedRetry spaces out the tries while an error needs a person.
	refusedRetry = 30 * time.Second
)

// A Worker is a goroutine that runs one Pass at a time.
type Worker struct {
	group    *Group
	wake     chan struct{}
	requests chan request
	done     chan struct{}
	cancel   context.CancelFunc

	mu       sync.Mutex
	marks    map[string]int64 // How far each transfer got since the last good pass.
	advanced time.Time
	err      error // Of the latest pass.
	finished bool
}

type request struct {
	pass   Pass
	result chan error
}

// New returns a worker of the group. Start must follow.
func (g *Group) New() *Worker {
	return &Worker{
		group: g, wake: make(chan struct{}, 1), requests: make(chan request),
		done: make(chan struct{}), marks: map[string]int64{},
	}
}

// Start runs routine once an interval, until Stop or ErrFinished.
func (w *Worker) Start(routine Pass) {
	ctx, cancel := context.WithCancel(blob.WithProgress(context.Background(), w.Advance))
	w.cancel = cancel
	go func() {
		defer close(w.done)
		defer cancel()
		w.loop(ctx, routine)
	}()
}

func (w *Worker) loop(ctx context.Context, routine Pass) {
	timer := time.NewTimer(jitter(w.group.Interval))
	defer timer.Stop()
	defer w.group.forget(w)
	pauses := retry.Pauses(firstRetry, lastRetry)
	for {
		next := request{routine, make(chan error, 1)}
		select {
		case <-ctx.Done():
			return
		case next = <-w.requests:
		case <-w.wake:
		case <-timer.C:
		}
		err := next.pass(ctx)
		if ctx.Err() != nil {
			return
		}
		finished := errors.Is(err, ErrFinished)
		if finished {
			err = nil
		}
		w.record(err, finished)
		next.result <- err
		switch {
		case finished:
			return
		case err == nil:
			pauses.Reset()
			timer.Reset(jitter(w.group.Interval))
		case blob.Permanent(err) && !room.IsFull(err):
			timer.Reset(jitter(min(refusedRetry, 6*w.group.Interval)))
		default:
			timer.Reset(pauses.NextBackOff())
		}
	}
}

func (w *Worker) record(err error, finished bool) {
	w.mu.Lock()
	w.err = err
	w.finished = finished
	if err == nil {
		w.marks = map[string]int64{} // A cleared map would keep its room.
	}
	w.mu.Unlock()
	w.group.report(w, err)
}

// jitter keeps a gang's members, which start together, from calling together.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/4+1) }

// Kick asks for a routine pass now.
func (w *Worker) Kick() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Stop interrupts the worker and waits for its goroutine.
func (w *Worker) Stop() {
	w.cancel()
	<-w.done
}

// Advance notes that a transfer has reached an offset. Only getting further
// than any earlier try is progress, or a retry loop would look like it.
func (w *Worker) Advance(transfer string, offset int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if mark, seen := w.marks[transfer]; !seen || offset > mark {
		w.marks[transfer] = offset
		w.advanced = time.Now()
	}
}

// Await runs pass in the worker until it succeeds. It gives up on a permanent error, after the group's
// patience without progress, and on a full disk when the group's wait for room is over. A pass that is
// running then goes on: cutting a write short would only make more work.
func (w *Worker) Await(ctx context.Context, pass Pass) error {
	start := time.Now()
	patience := w.group.patience()
	watchdog := time.NewTimer(patience)
	defer watchdog.Stop()
	req := request{pass, make(chan error, 1)}
	requests := w.requests
	pauses := retry.Pauses(firstRetry, lastRetry/2)
	var pause <-chan time.Time
	forRoom := w.group.Room.NewWait()
	defer forRoom.End()
	for {
		select {
		case requests <- req:
			requests = nil
		case err := <-req.result:
			if forRoom.GoesOn(err) {
				start = time.Now()
				pause = time.After(room.Poll)
				continue
			}
			if err == nil || blob.Permanent(err) {
				return err
			}
			pause = time.After(pauses.NextBackOff())
		case <-pause:
			requests = w.requests
		case <-w.done:
			return w.ended()
		case <-ctx.Done():
			return w.explain(ctx.Err())
		case <-watchdog.C:
			if w.group.Room.IsWaiting() { // This pass may be waiting for one that waits for room.
				start = time.Now()
			}
			w.mu.Lock()
			idle := min(time.Since(start), time.Since(w.advanced))
			w.mu.Unlock()
			if idle >= patience {
				w.group.giveUp()
				return w.explain(fmt.Errorf("no progress for %v", w.group.Patience))
			}
			patience = w.group.Patience
			watchdog.Reset(patience - idle)
		}
	}
}

func (w *Worker) ended() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return nil
	}
	return errors.New("shipping has stopped")
}

func (w *Worker) explain(reason error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		return reason
	}
	return fmt.Errorf("%w: %w", reason, w.err)
}
