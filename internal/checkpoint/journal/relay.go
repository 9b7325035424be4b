package journal

import (
	"path"
	"slices"
	"time"
)

// maxRelay bounds the names that a relay remembers.
const maxRelay = 64

// A Relay is the latest large files that came soon after each other, under different names and with steps between them.
// They are quick saves, or the parts of one save in the background. Only what follows them can tell which.
// Its distances are in steps, since an evaluation makes a long pause between saves that keep their rhythm.
type Relay struct {
	names             []string  // Of the files that came first after a step, without their directories.
	smallest, largest int64     // Of the same files.
	apart             int64     // The most steps between two of them.
	ended, followed   time.Time // Of the last file.
	Step              int64     // Of the last file, or 0 if there is none.
}

// With gives the relay that stands after some more writes. near is the longest pause within one.
// wasOneSave reports whether a relay of three or more has ended in a rest, and was no series of like saves:
// its sizes differed, or one of its names has come again.
func (r Relay) With(writes []*Write, near time.Duration) (_ Relay, wasOneSave bool) {
	for _, w := range writes {
		isNear := w.Began.Sub(r.ended) < near
		if !w.LeavesFile() || w.Open || isNear && !Scale(r.largest).mayBePart(w) {
			continue
		}
		if len(r.names) == 0 || !r.followed.IsZero() && w.Began.After(r.followed) {
			name := path.Base(w.Name)
			steps := w.Step - r.Step
			repeats := slices.Contains(r.names, name)
			hasRested := len(r.names) > 2 && steps > 2*max(r.apart, 1)
			wasOneSave = wasOneSave || hasRested && (repeats || IsMuchLess(r.smallest, r.largest))
			if repeats || hasRested || !isNear || w.Size > partsRatio(w)*r.largest || len(r.names) == maxRelay {
				r = Relay{smallest: w.Size}
				steps = 0
			}
			r.names = append(slices.Clip(r.names), name)
			r.smallest = min(r.smallest, w.Size)
			r.largest = max(r.largest, w.Size)
			r.apart = max(r.apart, steps)
		}
		r.ended = w.At
		r.followed = w.Followed
		r.Step = w.Step
	}
	return r, wasOneSave
}
