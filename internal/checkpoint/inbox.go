package checkpoint

import (
	"context"
	"iter"
	"sync"
)

// An Inbox holds the keeper's orders for one attempt until they are wanted.
type Inbox struct {
	scope   string
	attempt int
	filled  chan struct{}

	mu     sync.Mutex
	pieces assembler
	orders []order
}

// NewInbox is for an attempt at scope: a trial's directory, or "" for the run.
func NewInbox(scope string, attempt int) *Inbox {
	return &Inbox{scope: scope, attempt: attempt, filled: make(chan struct{}, 1)}
}

// Add takes a piece of a message from the keeper. It never waits.
func (in *Inbox) Add(piece []byte) {
	var o order
	in.mu.Lock()
	whole := in.pieces.add(piece, &o)
	in.mu.Unlock()
	if whole && o.Scope == in.scope && o.Attempt == in.attempt {
		in.put(o)
	}
}

func (in *Inbox) put(o order) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.orders = append(in.orders, o)
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

func (in *Inbox) take() (o order, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if ok = len(in.orders) > 0; ok {
		o, in.orders = in.orders[0], in.orders[1:]
	}
	return o, ok
}

// all yields the orders until ctx ends.
func (in *Inbox) all(ctx context.Context) iter.Seq[order] {
	return func(yield func(order) bool) {
		for ctx.Err() == nil {
			if o, ok := in.take(); ok {
				if !yield(o) {
					return
				}
				continue
			}
			select {
			case <-in.filled:
			case <-ctx.Done():
			}
		}
	}
}
