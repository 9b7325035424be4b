package proctree

import (
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Pipe reads what a process writes. Its end need not be waited for, since some
// descendant may keep the other side for ever: see Drain.
type Pipe struct {
	file *os.File
	raw  syscall.RawConn
	end  int64 // Where reading stops.

	mu   sync.Mutex // Makes a read and its count one step.
	read int64
}

// NewPipe takes over the reading side of an os.Pipe.
func NewPipe(r *os.File) *Pipe {
	raw, _ := r.SyscallConn() // Fails only for a nil file.
	return &Pipe{file: r, raw: raw, end: math.MaxInt64}
}

// Read gives either bytes or an error, never both.
func (p *Pipe) Read(b []byte) (n int, err error) {
	if p.read >= p.end {
		return 0, io.EOF
	}
	waitErr := p.raw.Read(func(fd uintptr) (done bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		n, err = unix.Read(int(fd), b)
		p.read += int64(max(n, 0))
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case errors.Is(waitErr, os.ErrDeadlineExceeded):
		p.end = p.Written()
		_ = p.file.SetReadDeadline(time.Time{})
		return p.Read(b)
	case waitErr != nil || err != nil:
		return 0, errors.Join(waitErr, err)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// Written is how many bytes have entered the pipe so far.
func (p *Pipe) Written() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	var waiting int
	_ = p.raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) }) // None, once closed.
	return p.read + int64(waiting)
}

// Drain makes Read end after it has given what is in the pipe.
func (p *Pipe) Drain() {
	_ = p.file.SetReadDeadline(time.Now()) // Fails only if it has been closed.
}

// Close closes the reading side.
func (p *Pipe) Close() error { return p.file.Close() }
