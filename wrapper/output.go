package wrapper

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"muster/internal/console"
	"muster/internal/proctree"
)

const (
	pipeSize  = 1 << 20 // Fewer, larger reads when the command is fast.
	chunkSize = 256 << 10
	tailBytes = 8 << 10
	tailLines = 20
	tailWidth = 300

	catchUpTime = 250 * time.Millisecond
)

// Streams are muster's standard streams. A nil Stdin gives the command /dev/null.
type Streams struct {
	Stdin, Stdout, Stderr *os.File
}

// output copies what the command writes to the terminal and to output.log.
type output struct {
	stdout, stderr *os.File // For the command.

	log    io.Writer
	giveUp context.Context // Ends when a stuck terminal may be passed over.
	relay  *relay          // nil unless the server shows this task's output.
	pipes  []*pipe
	pumps  sync.WaitGroup
	last   atomic.Pointer[time.Time] // When it last wrote.

	mu     sync.Mutex
	recent []byte
}

// open makes the command's pipes.
func (o *output) open(stdout, stderr *terminal) (err error) {
	o.last.Store(new(time.Now()))
	o.stdout, err = o.pipeTo(stdout)
	// Where both streams go to one place, one pipe keeps them in exact order.
	if o.stderr = o.stdout; err == nil && !console.SameFile(stdout.file, stderr.file) {
		o.stderr, err = o.pipeTo(stderr)
	}
	if err != nil {
		o.close()
		return fmt.Errorf("make a pipe: %w", err)
	}
	return nil
}

// pipeTo makes a pipe for the command and starts copying from it.
func (o *output) pipeTo(to *terminal) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(w.Fd(), unix.F_SETPIPE_SZ, pipeSize) // The default size only costs speed.
	p := &pipe{Pipe: proctree.NewPipe(r)}
	if len(o.pipes) > 0 {
		p.after = o.pipes[0]
	}
	o.pipes = append(o.pipes, p)
	o.pumps.Go(func() { o.pump(p, to) })
	return w, nil
}

type pipe struct {
	*proctree.Pipe
	kept  atomic.Int64 // How much of what was read has been logged.
	after *pipe        // For stderr, stdout.
}

// catchUp waits briefly until all that is now in the pipe has been logged.
// Otherwise a traceback could land before output that came long before it.
func (p *pipe) catchUp() {
	goal := p.Written()
	for since := time.Now(); p.kept.Load() < goal && time.Since(since) < catchUpTime; {
		time.Sleep(100 * time.Microsecond)
	}
}

func (o *output) pump(from *pipe, to *terminal) {
	defer from.Close()
	for chunk := make([]byte, chunkSize); ; {
		n, err := from.Read(chunk)
		if err != nil {
			return
		}
		shown := to.show(chunk[:n])
		if from.after != nil {
			from.after.catchUp()
		}
		o.keep(chunk[:n])
		from.kept.Add(int64(n))
		if !shown(o.giveUp) {
			chunk = make([]byte, chunkSize) // The stuck write still holds the old one.
		}
		o.last.Store(new(time.Now()))
	}
}

func (o *output) keep(p []byte) {
	_, _ = o.log.Write(p) // It never fails; losses are reported when it is flushed.
	if o.relay != nil {
		o.relay.add(p)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recent = appendLast(o.recent, p, tailBytes)
}

// appendLast appends p to b, and keeps the last limit bytes.
func appendLast(b, p []byte, limit int) []byte {
	b = append(b, p[max(len(p)-limit, 0):]...)
	return b[:copy(b, b[max(len(b)-limit, 0):])]
}

// tail gives the last lines of output.
func (o *output) tail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := strings.Split(strings.TrimRight(console.Plain(string(o.recent)), "\n"), "\n")
	if len(o.recent) == tailBytes && len(lines) > 1 {
		lines = lines[1:] // It has lost its beginning.
	}
	lines = lines[max(len(lines)-tailLines, 0):]
	for i, line := range lines {
		if runes := []rune(line); len(runes) > tailWidth {
			lines[i] = string(runes[:tailWidth]) + "..."
		}
	}
	return strings.Join(lines, "\n")
}

// close copies what is left, once the command's tree has ended, and gives the tail.
func (o *output) close() string {
	_, _ = o.stdout.Close(), o.stderr.Close() // They may be one file, or nil.
	for _, p := range o.pipes {
		p.Drain() // A process outside the tree may have been handed the other side.
	}
	o.pumps.Wait()
	if o.relay != nil {
		o.relay.stop()
	}
	return o.tail()
}
