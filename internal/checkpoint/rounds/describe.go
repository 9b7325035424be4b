package rounds

import (
	"slices"
	"time"

	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// A Save is what a point says of some changes that were judged to be finished.
type Save struct {
	Evidence manifest.Evidence
	Step     int64                     // 0 if that is not known.
	Ended    int64                     // The time of its last large file, or 0 if the changes were minor.
	Bytes    int64                     // 0 with Ended.
	Last     map[string]manifest.Entry // Each writer's last file.
	// Unproven changes must push no older save out: they were made before the first step, or may be cut short.
	Unproven bool
	Small    bool // It may be no more than a note.
	// NewNames says that the trainer gives each save's large files names of their own.
	NewNames bool
	// HeldUp is how long training stood still for it, and for the saves that it has overtaken.
	HeldUp time.Duration
}

// describe is for changes that are about to be taken for finished.
func (o *observer) describe(c *judge.Candidate, evidence manifest.Evidence) Save {
	save := Save{Evidence: evidence, Last: map[string]manifest.Entry{}, NewNames: o.makesNewNames()}
	doubtful := o.journal.Has(func(w *journal.Write) bool {
		return w.HasShrunk() && w.Full >= journal.TinyFile && !manifest.IsMinorBeside(w.Full, c.Bytes())
	})
	precedesSteps := c.Usual.HadSteps && (!c.HadSteps || c.Bytes() == 0)
	save.Unproven = doubtful || precedesSteps
	save.Small = c.Bytes() < journal.SmallFile
	if c.Minor || o.isDump(c) {
		return save
	}

	// A save in the background is of the step at which it began. Reported ones may only follow each other closely.
	isOfFirstStep := c.Background && !c.EndsWith(o.judge.Reported)
	for _, w := range c.Writes {
		if w.LeavesFile() {
			save.Bytes += w.Size
			save.Last[w.Writer] = w.Entry
		}
		if w.Replaced || !c.IsLarge(w) {
			continue
		}
		save.Ended = max(save.Ended, w.Time)
		if save.Step == 0 || !isOfFirstStep && w.Step > 0 {
			save.Step = w.Step
		}
	}
	if c.StepsTell {
		save.HeldUp = heldUp(o.journal.Trained(), c.Scale)
	}
	return save
}

// isDump reports whether an output in no framework's format stands beside larger saves that are in one.
func (o *observer) isDump(c *judge.Candidate) bool {
	largest := judge.Usual(o.judge.Known, 0)
	rewritesSave := slices.ContainsFunc(c.Writes, func(w *journal.Write) bool {
		return largest.Wrote(w.Name) && c.IsLarge(w)
	})
	return largest.Formatted && !c.Formatted && !rewritesSave && c.Marker == ""
}

// heldUp adds up, for each step, the time from the opening of the first large file to the closing of the last.
// A temporary file counts too, which was still small when it was first seen, and has been renamed.
func heldUp(log []*journal.Write, scale journal.Scale) (total time.Duration) {
	began := map[int64]time.Time{}
	ended := map[int64]time.Time{}
	for _, w := range log {
		if w.SpansStep {
			continue
		}
		if scale.IsLarge(w) || w.Removed && w.First.Open {
			began[w.Step] = moment.Earliest(began[w.Step], w.Began)
		}
		if scale.IsLarge(w) {
			ended[w.Step] = moment.Later(ended[w.Step], w.At)
		}
	}
	for step, end := range ended {
		total += end.Sub(began[step])
	}
	return total
}

// makesNewNames reports whether the trainer has saved before, and has written over no large file.
func (o *observer) makesNewNames() bool {
	known := o.judge.Known
	if len(known) < 2 || slices.ContainsFunc(known, func(s manifest.Save) bool { return s.Overwrote }) {
		return false
	}
	c := o.judge.InHand(time.Time{})
	return len(c.Usual.Parts) > 0 && !c.Overwrote
}

// merge gives what a point is to say of itself when it takes two runs of finished changes.
func merge(earlier, later Save) Save {
	if later.Ended == 0 && earlier.Ended != 0 { // The later changes are minor.
		return earlier
	}
	later.HeldUp += earlier.HeldUp
	return later
}
