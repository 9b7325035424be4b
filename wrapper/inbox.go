package wrapper

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/proctree"
	"muster/internal/record"
	"muster/reservation"
)

// farewellPatience is how long an executor that is leaving, and has nothing
// left to do, waits for the server to take note.
const farewellPatience = time.Second

// inbox takes in the server's orders and the outside world's requests, and
// turns them into things that the executor's one thread of life can wait for.
type inbox struct {
	log      *logrus.Logger
	maxGrace time.Duration
	close    func()
	queue    chan *orders
	over     chan struct{} // Closed when the server has nothing more to say.

	leaving context.Context // Ends when the executor is told to go.
	leave   context.CancelFunc

	mu      sync.Mutex
	server  *reservation.Client
	current *orders
	left    *reservation.Leave
	end     reservation.End
	lost    error
}

// orders is an assignment and all that the server says about it later.
type orders struct {
	*reservation.Assignment
	start, finale chan struct{}
	notices       chan reservation.Notice // Holds the latest.
	signals       chan proctree.Request   // For the command.
	halt          *halt
}

func newInbox(o Options) *inbox {
	in := &inbox{log: o.Log, maxGrace: o.MaxGrace, queue: make(chan *orders, 1), over: make(chan struct{})}
	in.leaving, in.leave = context.WithCancel(context.Background())
	in.close = spawn(func(ctx context.Context) {
		for {
			select {
			case r := <-o.Requests:
				in.request(r)
			case <-ctx.Done():
				return
			}
		}
	})
	return in
}

func (in *inbox) request(r proctree.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if r.Forward {
		if in.current != nil {
			offer(in.current.signals, r)
		}
		return
	}
	grace := in.maxGrace
	if r.Hurry {
		grace = min(grace, r.Within)
	}
	switch {
	case in.left == nil:
		in.left = &reservation.Leave{Why: r.Why, Code: 128 + int(r.Signal), Grace: grace}
		if in.current == nil {
			defer in.log.Infof("stopping: %s", r.Why)
		}
	case grace < in.left.Grace:
		in.left = &reservation.Leave{Why: in.left.Why, Code: in.left.Code, Grace: grace}
	default:
		return
	}
	// The server hears first, so that it never takes the command's exit for a crash.
	if in.server != nil {
		in.server.Send(reservation.Report{Leave: in.left})
	}
	in.leave()
	in.haltIfLeaving()
}

func (in *inbox) haltIfLeaving() {
	if l := in.left; l != nil && in.current != nil {
		in.halt(stop{own: true, Stop: reservation.Stop{Reason: record.ReasonStopped, Why: l.Why, Grace: l.Grace, Code: l.Code}})
	}
}

func (in *inbox) halt(s stop) {
	if o := in.current; o != nil {
		s.Grace = min(s.Grace, o.Grace, in.maxGrace)
		o.halt.begin(s)
	}
}

// follow reads the server's orders until the function that it returns is called,
// which also closes server.
func (in *inbox) follow(server *reservation.Client) (stop func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.server = server; in.left != nil {
		server.Send(reservation.Report{Leave: in.left})
	}
	go func() {
		defer close(in.over)
		for more := true; more; {
			more = in.obey(server.Receive())
		}
	}()
	return func() {
		server.Close()
		<-in.over
	}
}

// obey acts on one order, and reports whether more may come.
func (in *inbox) obey(order reservation.Order, err error) (more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch o := in.current; {
	case err != nil:
		in.lost = err
		in.halt(stop{cutOff: true, Stop: reservation.Stop{Reason: record.ReasonLost, Why: err.Error(), Grace: in.maxGrace, Code: record.OwnError}})
		return false
	case order.End != nil:
		in.end = *order.End
		return false
	case order.Assign != nil:
		in.current = &orders{
			Assignment: order.Assign, halt: newHalt(),
			start: make(chan struct{}, 1), finale: make(chan struct{}, 1),
			notices: make(chan reservation.Notice, 1), signals: make(chan proctree.Request, 8),
		}
		in.haltIfLeaving()
		offer(in.queue, in.current) // There is room: the last one was answered.
	case order.Wait:
		in.log.Info("standing by until a place in the job is free")
	case o == nil:
	case order.Start:
		offer(o.start, struct{}{})
	case order.Finale:
		offer(o.finale, struct{}{})
	case order.Notice != nil:
		select {
		case <-o.notices:
		default:
		}
		offer(o.notices, *order.Notice)
	case order.Stop != nil:
		in.halt(stop{Stop: *order.Stop})
	}
	return true
}

func offer[T any](c chan T, value T) {
	select {
	case c <- value:
	default:
	}
}

// assignments yields each assignment until the job, or this executor's part in
// it, is over.
func (in *inbox) assignments() iter.Seq[*orders] {
	return func(yield func(*orders) bool) {
		for o := in.next(); o != nil; o = in.next() {
			if !yield(o) {
				return
			}
		}
	}
}

func (in *inbox) next() *orders {
	var gaveUp <-chan time.Time
	for leaving := in.leaving.Done(); ; {
		select {
		case o := <-in.queue:
			return o
		case <-leaving:
			leaving, gaveUp = nil, time.After(farewellPatience)
		case <-gaveUp:
			return nil
		case <-in.over:
			return nil
		}
	}
}

// ending says why there are no more assignments: the executor was told to go,
// the job ended, or the server was lost.
func (in *inbox) ending() (*reservation.Leave, reservation.End, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.left, in.end, in.lost
}
