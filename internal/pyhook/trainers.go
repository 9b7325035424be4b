package pyhook

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"muster/internal/checkpoint/manifest"
	"muster/internal/host/environ"
)

// briefingVariable names the file that holds a Briefing.
const briefingVariable = "MUSTER_HOOK_BRIEFING"

// flushLine is what Flush sends behind the processes' messages.
const flushLine = "flush\n"

// Bytes is a path or an argument. It goes to Python and back in hexadecimal, since it need not be UTF-8.
type Bytes string

// MarshalText implements encoding.TextMarshaler.
func (b Bytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, []byte(b)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	decoded, err := hex.AppendDecode(nil, text)
	*b = Bytes(decoded)
	return err
}

// A Briefing is what the hook needs to know of an attempt to follow its saves.
// python/_muster_hook/executor.py reads it.
type Briefing struct {
	Output Bytes  `json:"output"`
	File   Bytes  `json:"file"` // A file elsewhere that is kept too, or "".
	Offer  *Offer `json:"offer"`

	// These say what muster has done to the command's arguments, which may differ from one attempt to the next.
	Added       []Bytes  `json:"added,omitempty"`
	Filled      []Filled `json:"filled,omitempty"`
	Directories []Bytes  `json:"directories"`
}

// A Filled is a word of the command in which placeholders have been filled.
type Filled struct {
	Before   Bytes `json:"before"` // The word before it, or "" if that does not matter.
	Word     Bytes `json:"word"`
	Template Bytes `json:"template"`
}

// An Offer is a save for the call of train() or fit() that made it, provided that its last file is unchanged.
type Offer struct {
	Path Bytes  `json:"path"`
	Call string `json:"call"`
	Last Bytes  `json:"last"`
	Time int64  `json:"time"`
}

// A Message is what a process has told its executor. One field is set.
type Message struct {
	Training  bool         // Trainer or Lightning has begun to train, and can save on request.
	Reporting *bool        // Whether it is training now, and saves regularly.
	Repeated  string       // A call has begun that cannot be told from an earlier one.
	Save      *Save        // By Trainer or Lightning, in the output directory.
	Outside   *OutsideSave // By those or by torch.save or safetensors, elsewhere.
	Thread    *manifest.InThread
	Raised    bool // An exception has ended the process, which had begun to save since its last step.
}

// A Save is reported as it begins, with no Time, and as it ends. manifest.Reported explains its fields.
type Save struct {
	ID         string
	Name, Last Bytes
	Time       int64
	Fresh      bool
	Call       string
	Optimizer  bool
}

// An OutsideSave was written outside what muster keeps.
type OutsideSave struct {
	Path       Bytes
	Certain    bool  // It is a framework's checkpoint. Nothing else is set then.
	Size, Time int64 // Of the file.
	At         int64 // When it had been written, by this host's clock.
	Again      bool  // The process had written this path before, and that file was still there.
}

// Trainers is an executor's link to the Trainer and Lightning processes of one attempt, and to any that saves.
type Trainers struct {
	*Seats
	briefing string
	reading  *os.File
	writing  *os.File
	flushed  chan struct{}
	done     chan struct{}
}

// sharedFile tells the hook how to open one of this process's files, even behind a launcher that closes descriptors.
type sharedFile struct {
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
}

func share(file *os.File) (shared sharedFile, err error) {
	conn, err := file.SyscallConn() // Fd would make reads and writes block their threads.
	if err != nil {
		return shared, err
	}
	var stat syscall.Stat_t
	controlErr := conn.Control(func(fd uintptr) {
		shared.Path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)
		err = syscall.Fstat(int(fd), &stat)
	})
	shared.Inode = stat.Ino
	return shared, errors.Join(controlErr, err)
}

// OpenTrainers gives nil if there is no hook. Otherwise listen gets each message, in order, until Close.
func (w *Watcher) OpenTrainers(b Briefing, listen func(Message)) (_ *Trainers, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hooked {
		return nil, nil
	}
	t := &Trainers{
		briefing: filepath.Join(w.dir, "briefing.json"), flushed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if t.Seats, err = newSeats(); err != nil {
		return nil, err
	}
	if t.reading, t.writing, err = os.Pipe(); err != nil {
		t.close()
		return nil, err
	}
	go t.read(listen)
	if err := t.writeBriefing(b); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Trainers) writeBriefing(b Briefing) error {
	pipe, pipeErr := share(t.writing)
	memory, memoryErr := share(t.file)
	text, err := json.Marshal(struct {
		Briefing
		Pipe   sharedFile `json:"pipe"`
		Memory sharedFile `json:"memory"`
	}{b, pipe, memory})
	if err := errors.Join(pipeErr, memoryErr, err); err != nil {
		return err
	}
	return os.WriteFile(t.briefing, text, 0o600)
}

// Environment adds the variable by which the hook finds its briefing. It may be called on nil.
func (t *Trainers) Environment(env []string) []string {
	if t == nil {
		return env
	}
	return environ.Set(env, briefingVariable+"="+t.briefing)
}

func (t *Trainers) read(listen func(Message)) {
	defer close(t.done)
	for lines := bufio.NewReader(t.reading); ; {
		line, err := lines.ReadBytes('\n')
		var m Message
		switch {
		case err != nil:
			return
		case string(line) == flushLine:
			select {
			case t.flushed <- struct{}{}:
			default:
			}
		case json.Unmarshal(line, &m) == nil: // Otherwise the line did not fit in the pipe.
			listen(m)
		}
	}
}

// Flush waits until the listener has had every message so far. It is for one goroutine at a time.
func (t *Trainers) Flush() {
	if _, err := t.writing.WriteString("\n" + flushLine); err == nil {
		<-t.flushed
	}
}

// Close lets the listener have the last messages.
func (t *Trainers) Close() {
	t.Flush()
	_ = t.writing.Close() // Neither end has anything to lose.
	_ = t.reading.Close()
	<-t.done
	t.close()
}
