package checkpoint

import (
	"context"
	"iter"
	"slices"
	"sync"
)

// An Inbox holds the keeper's orders for one attempt until they are wanted.
type Inbox struct {
	scope   string
	attempt int
	filled  chan struct{}

	mu     sync.Mutex
	pieces Assembler
	orders []Order
}

// NewInbox is for an attempt at scope: a trial's directory, or "" for the run.
func NewInbox(scope string, attempt int) *Inbox {
	return &Inbox{scope: scope, attempt: attempt, filled: make(chan struct{}, 1)}
}

// Add takes a piece of a message from the keeper. It never waits.
func (in *Inbox) Add(piece []byte) {
	var o Order
	in.mu.Lock()
	whole := in.pieces.Add(piece, &o)
	in.mu.Unlock()
	if whole && o.Scope == in.scope && o.Attempt == in.attempt {
		in.Put(o)
	}
}

// Put takes a whole order.
func (in *Inbox) Put(o Order) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.orders = append(in.orders, o)
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

func (in *Inbox) take() (o Order, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if ok = len(in.orders) > 0; ok {
		o = in.orders[0]
		in.orders = slices.Delete(in.orders, 0, 1) // Reslicing would keep a large order in memory.
	}
	return o, ok
}

// All yields the orders until ctx ends.
func (in *Inbox) All(ctx context.Context) iter.Seq[Order] {
	return func(yield func(Order) bool) {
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
