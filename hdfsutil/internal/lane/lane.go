// Package lane runs transfers in the background: once an interval, again after
// a failure, and at once for a caller who waits for as long as they progress.
package lane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"muster/hdfsutil/internal/backend"
)

// A Pass does whatever is due, and costs the store nothing if nothing is.
type Pass func(ctx context.Context) error

// ErrFinished is a Pass's way to say that its lane has no more to do, ever.
var ErrFinished = errors.New("finished")

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 4 * time.Second
	// refusedRetry spaces out the tries while an error needs a person.
	refusedRetry = 30 * time.Second
)

// A Lane is a goroutine that runs one Pass at a time.
type Lane struct {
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

// New returns a lane of the group. Start must follow.
func (g *Group) New() *Lane {
	return &Lane{
		group: g, wake: make(chan struct{}, 1), requests: make(chan request),
		done: make(chan struct{}), marks: map[string]int64{},
	}
}

// Start runs routine once an interval, until Stop or ErrFinished.
func (l *Lane) Start(routine Pass) {
	ctx, cancel := context.WithCancel(backend.WithProgress(context.Background(), l.Advance))
	l.cancel = cancel
	go func() {
		defer close(l.done)
		defer cancel()
		l.loop(ctx, routine)
	}()
}

func (l *Lane) loop(ctx context.Context, routine Pass) {
	timer := time.NewTimer(jitter(l.group.Interval))
	defer timer.Stop()
	defer l.group.forget(l)
	for retry := firstRetry; ; {
		next := request{routine, make(chan error, 1)}
		select {
		case <-ctx.Done():
			return
		case next = <-l.requests:
		case <-l.wake:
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
		l.record(err, finished)
		next.result <- err
		switch {
		case finished:
			return
		case err == nil:
			retry = firstRetry
			timer.Reset(jitter(l.group.Interval))
		case backend.Permanent(err):
			timer.Reset(jitter(min(refusedRetry, 6*l.group.Interval)))
		default:
			timer.Reset(jitter(retry))
			retry = min(2*retry, lastRetry)
		}
	}
}

func (l *Lane) record(err error, finished bool) {
	l.mu.Lock()
	l.err, l.finished = err, finished
	if err == nil {
		clear(l.marks)
	}
	l.mu.Unlock()
	l.group.report(l, err)
}

// jitter keeps a gang's members, which start together, from calling together.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/4+1) }

// Kick asks for a routine pass now.
func (l *Lane) Kick() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Stop interrupts the lane and waits for its goroutine.
func (l *Lane) Stop() {
	l.cancel()
	<-l.done
}

// Advance notes that a transfer has reached an offset. Only getting further
// than any earlier try is progress, or a retry loop would look like it.
func (l *Lane) Advance(transfer string, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if mark, seen := l.marks[transfer]; !seen || offset > mark {
		l.marks[transfer] = offset
		l.advanced = time.Now()
	}
}

// Await runs pass in the lane until it succeeds. It gives up on a permanent
// error, and after the group's patience without progress. A pass that is
// running then goes on: cutting a write short would only make more work.
func (l *Lane) Await(ctx context.Context, pass Pass) error {
	start, patience := time.Now(), l.group.patience()
	watchdog := time.NewTimer(patience)
	defer watchdog.Stop()
	req := request{pass, make(chan error, 1)}
	requests, retry := l.requests, firstRetry
	var pause <-chan time.Time
	for {
		select {
		case requests <- req:
			requests = nil
		case err := <-req.result:
			if err == nil || backend.Permanent(err) {
				return err
			}
			pause, retry = time.After(jitter(retry)), min(2*retry, lastRetry/2)
		case <-pause:
			requests = l.requests
		case <-l.done:
			return l.ended()
		case <-ctx.Done():
			return l.explain(ctx.Err())
		case <-watchdog.C:
			l.mu.Lock()
			idle := min(time.Since(start), time.Since(l.advanced))
			l.mu.Unlock()
			if idle >= patience {
				l.group.giveUp()
				return l.explain(fmt.Errorf("no progress for %v", l.group.Patience))
			}
			patience = l.group.Patience
			watchdog.Reset(patience - idle)
		}
	}
}

func (l *Lane) ended() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished {
		return nil
	}
	return errors.New("shipping has stopped")
}

func (l *Lane) explain(reason error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		return reason
	}
	return fmt.Errorf("%w: %w", reason, l.err)
}
