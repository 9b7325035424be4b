package reservation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"muster/internal/console"
)

const (
	// beats is how many heartbeats a member sends in one heartbeat timeout.
	beats = 5
	// maxBacklog is how many messages in flight make a session congested.
	maxBacklog = 8
	// suspectAfter is how many unanswered heartbeats make a member replace its connection.
	suspectAfter = 3
)

// Client is an executor's session with the server. It sends heartbeats, and
// replaces a connection that breaks without losing a message.
type Client struct {
	stream
	id           string
	dialer       *Dialer
	outlived     bool // Another server may follow this one.
	livenessPort net.Listener
	orders       chan Order
	broken       chan struct{}
	over         context.Context // Its cause is why the session ended.
	end          context.CancelCauseFunc
	workers      sync.WaitGroup
	pulse        pulse
	absences     absences

	reading sync.Mutex // Keeps the order across an old and a new connection.
	cluster *Cluster   // For the assignment that follows it.
}

func newClient(d *Dialer, id string) *Client {
	c := &Client{id: id, dialer: d, orders: make(chan Order, 16), broken: make(chan struct{}, 1)}
	c.writers = &c.workers
	c.pulse.renewed = make(chan struct{}, 1)
	c.over, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *Client) start(conn net.Conn, timeout time.Duration) {
	c.absences.least = timeout / beats * 3 / 2
	c.use(conn)
	if c.outlived {
		c.workers.Go(func() { c.sendPulses(timeout) })
	}
	if timeout > 0 {
		c.workers.Go(func() { c.sendHeartbeats(timeout) })
		c.workers.Go(c.reconnect)
	}
}

// openLivenessPort listens on host, unless an earlier connection has done so. Nothing needs to
// accept there: the kernel's answer shows the server that this process lives.
func (c *Client) openLivenessPort(host string) (Endpoint, error) {
	if c.livenessPort == nil {
		l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
		if err != nil {
			return Endpoint{}, fmt.Errorf("listen on %s: %w", host, err)
		}
		c.livenessPort = l
	}
	addr := c.livenessPort.Addr()
	return Endpoint{hostOf(addr), addr.(*net.TCPAddr).Port}, nil
}

// Send queues a report. It never blocks.
func (c *Client) Send(r Report) {
	if r.CanWait && !c.dialer.InProcess() {
		c.sendWithHeartbeat(encode(r))
	} else {
		c.send(encode(r))
	}
}

// Congested reports whether the server is falling behind, so that optional
// reports should wait.
func (c *Client) Congested() bool { return c.backlog() >= maxBacklog }

// Receive waits for the next order. An error means that the session is over.
func (c *Client) Receive() (Order, error) {
	select {
	case order := <-c.orders:
		return order, nil
	case <-c.over.Done():
	}
	select {
	case order := <-c.orders:
		return order, nil
	default:
		return Order{}, context.Cause(c.over)
	}
}

// Close ends the session.
func (c *Client) Close() {
	c.linger()
	c.abandon(net.ErrClosed)
	c.workers.Wait()
}

// linger lets the last messages and receipts out, so that the server does not
// wait for this member to return for them.
func (c *Client) linger() {
	select {
	case <-c.whenIdle():
	case <-time.After(resetWait):
	}
}

// abandon ends the session in a way that the server can see, should it return.
func (c *Client) abandon(why error) {
	c.end(why)
	if c.livenessPort != nil {
		_ = c.livenessPort.Close() // First, so that the server does not wait for a return.
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	c.attach(nil)
}

// use moves the session to conn, and reads orders from there.
func (c *Client) use(conn net.Conn) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.over.Err() != nil {
		hangUp(conn)
		return
	}
	c.attach(conn)
	c.workers.Go(func() {
		err := c.listen(conn)
		switch {
		case !c.uses(conn): // Another connection has replaced this one.
		case c.dialer.InProcess(), errors.Is(err, errTooLarge), errors.Is(err, errGarbled):
			c.abandon(fmt.Errorf("lost the server: %w", err))
		default:
			c.markBroken()
		}
	})
}

func (c *Client) listen(conn net.Conn) error {
	for {
		f, err := readFrame(conn, maxOrder)
		if err == nil {
			err = c.deliver(f)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Client) deliver(f frame) error {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.absences.hear(time.Now())
	if !c.accept(f) {
		return nil
	}
	order, err := decodeOrder(f.payload)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errGarbled, err)
	case order.cluster != nil:
		c.cluster = order.cluster
		return nil
	case order.Terms != nil:
		c.pulse.renew(*order.Terms)
		return nil
	case order.Assign != nil:
		order.Assign.Cluster = c.cluster
		c.cluster = nil
		if p := order.Assign.Peers; p != nil {
			order.Assign.Cluster = &Cluster{Shape: p.Shape, few: p.Endpoints}
		}
	case order.Stop != nil, order.End != nil:
		// Answering at once shows that this member outlived the stop's cause.
		c.heartbeat()
	}
	select {
	case c.orders <- order:
	case <-c.over.Done():
	}
	if order.End != nil {
		c.end(errors.New("the job has ended"))
	}
	return nil
}

// HeartbeatInterval is the time between a member's heartbeats.
func (s Settings) HeartbeatInterval() time.Duration { return s.HeartbeatTimeout / beats }

// NoticeLag is how much later than its server a member may notice that they are cut off from each other.
func (s Settings) NoticeLag() time.Duration {
	if s.outlivesServer() {
		return 0
	}
	return s.HeartbeatInterval()
}

func (c *Client) sendHeartbeats(timeout time.Duration) {
	ticker := time.NewTicker(timeout / beats)
	defer ticker.Stop()
	// Where giving up the server is final, the last heartbeat gets a whole timeout to be answered. But a job that
	// outlives its server goes on without this member one timeout after hearing it, so it must be stopping by then.
	limit := int32(beats + 1)
	if c.outlived {
		limit = beats
	}
	for {
		select {
		case <-c.over.Done():
			return
		case <-ticker.C:
		}
		switch silence := c.silence.Add(1); {
		case silence >= limit:
			waited := console.Duration(timeout)
			c.abandon(fmt.Errorf("lost the server at %s: no answer for %s", c.dialer.Address, waited))
		case silence >= suspectAfter:
			// After a break, TCP's own backoff can outlast the timeout.
			c.markBroken()
			if silence == suspectAfter && c.dialer.Silent != nil {
				c.dialer.Silent()
			}
		}
		c.heartbeat()
	}
}

func (c *Client) markBroken() {
	select {
	case c.broken <- struct{}{}:
	default:
	}
}

// reconnect replaces the connection whenever it seems broken.
func (c *Client) reconnect() {
	resume := func(net.Conn) (greeting, error) { return greeting{Resume: c.id}, nil }
	for {
		select {
		case <-c.over.Done():
			return
		case <-c.broken:
		}
		conn, _, err := c.dialer.connect(c.over, c.outlived, resume)
		if err != nil {
			c.abandon(err)
			return
		}
		select {
		case <-c.broken: // That signal was about the old connection.
		default:
		}
		c.use(conn)
	}
}
