package journal

import (
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

const (
	// TinyFile is the size below which a file is taken to be written in one piece.
	TinyFile = 4 << 10
	// SmallFile is the size below which a file may be a note, such as a progress file, and no part of a save.
	SmallFile = 64 << 10
)

// A File is a name in one writer's directory.
type File struct{ Writer, Name string }

// A Write is one opening and closing of a file, or one other change. Its times are by the server's clock.
type Write struct {
	*checkpoint.Change
	Writer    string
	First     *checkpoint.Change // As it was first reported.
	Began, At time.Time
	Followed  time.Time // When a step showed that the write was over.
	Step      int64     // The step at which it began, or 0 until that is known.
	// Before is the size of the file that it overwrote, and Full that file's size when it was last beyond doubt.
	Before, Full int64

	next    time.Time // When the write that replaced it began.
	earlier int       // How often the file was written before, since the last finished save.

	SpansStep bool // A step was made while the file was open, or its thread was still saving.
	Replaced  bool // The file has been written again.
	isEarly   bool // It was made before the first step, and so is the trainer's setting up.
	isSaved   bool
	isDated   bool // Step can no longer rise.
}

// File gives the write's file.
func (w *Write) File() File { return File{w.Writer, w.Name} }

// IsCut reports whether a write leaves a file that is shorter than its format requires.
func (w *Write) IsCut() bool { return w.HasData() && w.Format == checkpoint.Cut }

// Turns is how often the file has been written since the last finished save.
func (w *Write) Turns() int {
	if w.Removed {
		return w.earlier
	}
	return w.earlier + max(w.Writes, 1)
}

// StandsAt reports whether a write was still the last to its file when another began.
func (w *Write) StandsAt(other *Write) bool { return !w.Replaced || w.next.After(other.Began) }

// LeavesFile reports whether a write is the last to a file that is still there.
func (w *Write) LeavesFile() bool { return w.HasData() && !w.Replaced }

// AwaitsStep reports whether no step has shown yet that the write is over.
func (w *Write) AwaitsStep() bool { return w.Followed.IsZero() }

// MayBeCut reports whether a write leaves a file for which neither a rename nor its format vouches.
func (w *Write) MayBeCut() bool { return w.HasData() && !w.Renamed && w.Format != checkpoint.Whole }

// HasShrunk reports whether such a file is much smaller than when it was last beyond doubt.
func (w *Write) HasShrunk() bool { return w.MayBeCut() && IsMuchLess(w.Size, w.Full) }

// IsMuchLess reports whether a size is under nine tenths of an earlier one.
// A tiny size may vary, unless nothing is left of it.
func IsMuchLess(size, before int64) bool {
	return before >= TinyFile && size < before-before/10 || size == 0 && before > 0
}

// goesOnWith reports whether a change is news of the same opening of the file.
func (w *Write) goesOnWith(c *checkpoint.Change) bool {
	reopened := c.Open && c.Writes > 0
	return !w.isSaved && (w.Open && !reopened || c.Open && c.LooksLike(w.Entry))
}

// overwrite notes the size of what the write replaces: the last write to its file, or else the stored file.
func (w *Write) overwrite(last *Write, stored manifest.Entry) {
	switch {
	case last != nil && !last.IsCut():
		w.Before = last.Size
	case stored.Writer == w.Writer || stored.Writer == "":
		w.Before = stored.Size
	}
	w.Full = w.Before
	if last != nil && last.HasShrunk() {
		w.Full = last.Full
	}
}

// date gives a write the step at which it began. A list may have been taken before the write, and so lack its step.
// Only one that has a later step is the last word.
func (w *Write) date(steps checkpoint.Steps) {
	began := w.First.Changed
	if steps.At(w.First.Time) > 0 { // A network mount is polled, so its changes are seen some steps late.
		began = min(began, w.First.Time)
	}
	w.Step = max(w.Step, steps.At(began))
	if w.Step == 0 { // The list does not go back so far.
		w.Step = steps.Recent[0].Number
	}
	w.isDated = steps.Recent[len(steps.Recent)-1].Time > began
}
