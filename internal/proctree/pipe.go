package proctree

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Drainable reads a pipe until its end, or after Drain until it has given what
// was in it. That is for a pipe whose end cannot be waited for, because some
// process may keep the other side for ever.
func Drainable(pipe *os.File) io.Reader { return &drainable{pipe, pipe} }

// Drain ends a Drainable's reading, with nothing lost.
func Drain(pipe *os.File) {
	_ = pipe.SetReadDeadline(time.Now()) // Fails only if it has been closed.
}

type drainable struct {
	pipe *os.File
	from io.Reader
}

func (d *drainable) Read(p []byte) (int, error) {
	n, err := d.from.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, err := d.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	var waiting int
	_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	d.from = io.LimitReader(d.pipe, int64(waiting))
	return 0, d.pipe.SetReadDeadline(time.Time{})
}
