// Package tensorboard finds, starts, waits for and stops TensorBoard, and writes the event files that
// put a search's trials in its HParams view.
package tensorboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"muster/internal/retry"
)

// StartFunc starts argv in a process group of its own, which is killed when ctx ends.
// wait returns once the process has ended and its output has been copied.
type StartFunc = func(ctx context.Context, argv, env []string, stdout, stderr io.Writer) (wait func() error, err error)

// Options says what TensorBoard shows and where.
type Options struct {
	Start StartFunc
	// Env is the command's environment. Its TB_MODEL_DIR replaces Dirs, and its TB_EXTRA_ARGS has the last word.
	Env []string
	// Python is the command's interpreter, if it has one. See Find.
	Python string
	// Dirs is one directory, or several as name:path.
	Dirs []string
	Host string
	// Port may be held by a socket that is bound with SO_REUSEADDR and does not listen.
	Port int
}

// Board is a TensorBoard that has been started.
type Board struct {
	url    string
	cancel context.CancelFunc
	done   chan struct{}
	err    error // Set before done is closed.
}

// Start starts TensorBoard and returns without waiting for it. The caller must call Stop.
func Start(o Options) (_ *Board, err error) {
	program, err := Find(o.Env, o.Python)
	if err != nil {
		return nil, err
	}
	// TensorBoard removes its temporary files only if it exits by itself.
	scratch, err := os.MkdirTemp("", "muster-tensorboard-")
	if err != nil {
		return nil, fmt.Errorf("start TensorBoard: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	release := func() {
		cancel()
		_ = os.RemoveAll(scratch)
	}
	defer func() {
		if err != nil {
			release()
		}
	}()

	args, url, err := arguments(o, scratch)
	if err != nil {
		return nil, err
	}
	output := new(tail)
	wait, err := o.Start(ctx, append(program, args...), environment(o.Env, scratch), output, output)
	if err != nil {
		return nil, fmt.Errorf("start TensorBoard: %w", err)
	}
	b := &Board{url: url, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		defer release()
		if err := wait(); ctx.Err() == nil {
			b.err = fmt.Errorf("TensorBoard ended: %w%s", cmp.Or(err, errors.New("exit status 0")), output.lines())
		}
	}()
	return b, nil
}

// Wait returns TensorBoard's URL once it answers there, or an error if it or ctx ends first.
func (b *Board) Wait(ctx context.Context) (url string, err error) {
	// This transport, unlike the default one, uses no proxy.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	pauses := retry.Pauses(50*time.Millisecond, 2*time.Second)
	pauses.Multiplier = 1.125 // It takes seconds to start, and its URL should follow at once.
	for !b.answers(ctx, client) {
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("wait for TensorBoard: %w", context.Cause(ctx))
		case <-b.done:
			return "", cmp.Or(b.err, errors.New("TensorBoard was stopped before it answered"))
		case <-time.After(pauses.NextBackOff()):
		}
	}
	return b.url, nil
}

func (b *Board) answers(ctx context.Context, client *http.Client) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.url+"data/environment", nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Done is closed when TensorBoard has ended, by itself or through Stop.
func (b *Board) Done() <-chan struct{} { return b.done }

// Err says why TensorBoard ended by itself, with its last lines. It is nil while it runs, and if Stop ended it.
func (b *Board) Err() error {
	select {
	case <-b.done:
		return b.err
	default:
		return nil
	}
}

// Stop kills TensorBoard and its data server, which have nothing to save. It may be called again.
func (b *Board) Stop() {
	b.cancel()
	<-b.done
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-2048):]
	return len(p), nil
}

// lines returns the last few lines, each indented on a line of its own.
func (t *tail) lines() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.kept), func(r rune) bool { return r == '\n' || r == '\r' })
	var text strings.Builder
	for _, line := range lines[max(0, len(lines)-5):] {
		text.WriteString("\n    " + line)
	}
	return text.String()
}
