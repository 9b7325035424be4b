package reservation

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// shareFrom is the size from which a payload is written without being copied. A copy of
// the cluster for each member would take memory by the square of the number of members.
const shareFrom = 16 << 10

// stream carries one session's messages over whichever connection it has now.
// Each message arrives once and in order, however often the connection is
// replaced, and sending never waits for the network.
type stream struct {
	// silence counts its owner's ticks since anything arrived. Ticks rather than
	// time, so that a process that was paused does not blame its peers.
	silence atomic.Int32
	writers *sync.WaitGroup

	mu       sync.Mutex
	conn     net.Conn
	pending  []frame // Sent, with no receipt yet.
	written  int     // How many pending frames have been written to conn.
	sent     uint32
	received uint32
	beat     bool // A frame is due even if nothing is pending.
	writing  bool // A goroutine is writing to conn.

	idle chan struct{} // Unless nil, it is closed when nothing is being written any more.
}

// attach moves the stream to conn, or with nil ends it.
func (s *stream) attach(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		hangUp(s.conn)
	}
	s.conn = conn
	s.written = 0
	s.writing = false
	s.silence.Store(0)
	s.flush()
	s.tellIfIdle()
}

// hangUp closes conn without TLS's parting message, which can block.
func hangUp(conn net.Conn) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	_ = conn.Close()
}

// uses reports whether conn is the stream's connection; nil asks if it has none.
func (s *stream) uses(conn net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn == conn
}

func (s *stream) send(payload []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent++
	s.pending = append(s.pending, frame{number: s.sent, payload: payload})
	s.flush()
}

// sendWithHeartbeat leaves a message for the next write. Waking its reader would cost more than the message.
func (s *stream) sendWithHeartbeat(payload []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent++
	s.pending = append(s.pending, frame{number: s.sent, payload: payload})
}

// heartbeat sends a sign of life, which is also a receipt.
func (s *stream) heartbeat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beat = true
	s.flush()
}

// whenIdle gives a channel that is closed as soon as nothing is being written.
func (s *stream) whenIdle() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle == nil {
		s.idle = make(chan struct{})
	}
	idle := s.idle
	s.tellIfIdle()
	return idle
}

func (s *stream) tellIfIdle() {
	if !s.writing && s.idle != nil {
		close(s.idle)
		s.idle = nil
	}
}

// backlog is how many messages have no receipt yet.
func (s *stream) backlog() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending)
}

// accept takes in a frame, and reports whether it holds the next message.
func (s *stream) accept(f frame) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silence.Store(0)
	for len(s.pending) > 0 && s.pending[0].number <= f.receipt {
		s.pending[0] = frame{}
		s.pending = s.pending[1:]
		s.written = max(s.written-1, 0)
	}
	if f.number != s.received+1 {
		return false
	}
	s.received++
	return true
}

// flush starts a writer if one is needed. An idle session then costs no
// goroutine for writing, which counts at ten thousand members.
func (s *stream) flush() {
	conn := s.conn
	if conn == nil || s.writing || !s.hasWork() {
		return
	}
	s.writing = true
	s.writers.Go(func() { s.write(conn) })
}

// write sends on conn until nothing is left, or the stream has moved to another connection.
func (s *stream) write(conn net.Conn) {
	for batch := s.nextBatch(conn); batch != nil; batch = s.nextBatch(conn) {
		if _, err := batch.WriteTo(conn); err != nil {
			hangUp(conn) // Its reader reports the break.
			return
		}
	}
}

func (s *stream) hasWork() bool { return s.beat || s.written < len(s.pending) }

func (s *stream) nextBatch(conn net.Conn) (batch net.Buffers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != conn {
		return nil
	}
	if !s.hasWork() {
		s.writing = false
		s.tellIfIdle()
		return nil
	}
	frames := s.pending[s.written:]
	if s.beat {
		frames = append(slices.Clip(frames), frame{}) // A heartbeat, which alone gets an answer from a server.
	}
	var small []byte
	for _, f := range frames {
		f.receipt = s.received
		if len(f.payload) < shareFrom {
			small = f.appendTo(small)
		} else {
			batch = append(batch, f.appendHeader(small), f.payload)
			small = nil
		}
	}
	if small != nil {
		batch = append(batch, small)
	}
	s.written = len(s.pending)
	s.beat = false
	return batch
}
