package driver

import (
	"bytes"
	"io"
	"sync"
	"time"

	"muster/internal/console"
)

const (
	// An unfinished line, such as a prompt, is shown after this long.
	unfinishedAfter = 100 * time.Millisecond
	maxUnfinished   = 64 << 10
)

// screen is a stream that several tasks share.
type screen struct {
	mu   sync.Mutex
	out  io.Writer
	open *prefixer // Whose line is unfinished.
}

// prefixer writes one task's output to a screen, with its name before each line.
type prefixer struct {
	*screen
	task  string
	clean bool // The text came over the network, and must not control the terminal.
	json  bool // muster's own JSON messages get the name as a field instead.

	held    []byte
	timer   *time.Timer
	midLine bool
}

// Write never fails: a broken screen must not break the task.
func (p *prefixer) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = append(p.held, data...)
	if end := bytes.LastIndexByte(p.held, '\n') + 1; len(p.held)-end < maxUnfinished {
		p.emit(end)
	} else {
		p.emit(len(p.held))
	}
	if len(p.held) > 0 && p.timer == nil {
		p.timer = time.AfterFunc(unfinishedAfter, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.emit(len(p.held))
		})
	}
	return len(data), nil
}

// Close shows what is left, and ends its line.
func (p *prefixer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.emit(len(p.held)); p.open == p {
		p.held = []byte("\n")
		p.emit(1)
	}
}

// emit shows the first n bytes that are held.
func (p *prefixer) emit(n int) {
	if n == 0 {
		return
	}
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	text := p.held[:n]
	if p.clean {
		text = []byte(console.Plain(string(text)))
	}
	var batch []byte
	if p.open != p {
		if p.midLine = false; p.open != nil {
			batch = append(batch, '\n')
		}
	} else if p.clean && p.held[0] == '\r' {
		batch, p.midLine = append(batch, '\n'), false // The next state of a progress bar.
	}
	for len(text) > 0 {
		end := bytes.IndexAny(text, "\r\n") + 1
		if end == 0 {
			end = len(text)
		}
		batch = p.appendPiece(batch, text[:end])
		text = text[end:]
	}
	p.held = p.held[:copy(p.held, p.held[n:])]
	if len(batch) == 0 {
		return
	}
	if p.open = p; batch[len(batch)-1] == '\n' {
		p.open = nil
	}
	_, _ = p.out.Write(batch)
}

// appendPiece adds text that runs to the end of a line at most.
func (p *prefixer) appendPiece(batch, piece []byte) []byte {
	switch {
	case p.midLine, piece[0] == '\r', piece[0] == '\n' && bytes.HasSuffix(batch, []byte("\r")):
	case p.json && bytes.HasPrefix(piece, []byte(`{"level":`)):
		batch, piece = append(batch, `{"task":"`+p.task+`",`...), piece[1:]
	default:
		batch = append(batch, "["+p.task+"] "...)
	}
	last := piece[len(piece)-1]
	p.midLine = last != '\n' && last != '\r'
	return append(batch, piece...)
}
