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
type Relay struct {
	names             []string      // Of the files that came first after a step, without their directories.
	smallest, largest int64         // Of the same files.
	apart             time.Duration // The longest pause between them.
	ended, followed   time.Time     // Of the last file.
}

// With gives the relay that stands after some more writes. near is the longest pause within one.
// wasOneSave reports whether a relay of three or more has ended in a rest, and was no series of like saves:
// its sizes differed, or one of its names has come again.
func (r Relay) With(writes []*Write, near time.Duration) (_ Relay, wasOneSave bool) {
	for _, w := range writes {
		pause := w.Began.Sub(r.ended)
		if !w.LeavesFile() || w.Open || 3*w.Size < r.largest && pause < near {
			continue
		}
		if len(r.names) == 0 || !r.followed.IsZero() && w.Began.After(r.followed) {
			name := path.Base(w.Name)
			repeats := slices.Contains(r.names, name)
			hasRested := len(r.names) > 2 && pause > 2*r.apart
			wasOneSave = wasOneSave || hasRested && (repeats || IsMuchLess(r.smallest, r.largest))
			if repeats || hasRested || pause >= near || w.Size > 3*r.largest || len(r.names) == maxRelay {
				r = Relay{smallest: w.Size}
				pause = 0
			}
			r.names = append(slices.Clip(r.names), name)
			r.smallest = min(r.smallest, w.Size)
			r.largest = max(r.largest, w.Size)
			r.apart = max(r.apart, pause)
		}
		r.ended = w.At
		r.followed = w.Followed
	}
	return r, wasOneSave
}
