// Package sidefile finds the logs, databases, pictures and notes among a gang's changes, and keeps them out of its
// journal. They hold up no save, and are stored as they stand. It has no sockets, disks or clock.
package sidefile

import (
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

const (
	// A note is a small file that has been rewritten noteRewrites times since the last part of a save.
	noteRewrites = 3
	// maxCounted bounds the new files whose rewrites are counted, since a save may have countless small ones.
	maxCounted = 500
	// A file that changes alone so often, and is never at rest for long enough to be a save, is stored as a note is.
	restlessRewrites = 20
	// A file that grows by more than savingSpeed bytes a second is a save, however long it stays open.
	savingSpeed = 1 << 20
)

// A Finder knows one gang's side files.
type Finder struct {
	config  judge.Config
	journal *journal.Journal

	sides    map[journal.File]state
	notes    map[journal.File]bool
	seen     map[journal.File]bool // Files that the newest point has as side files, and that have changed since.
	rewrites map[journal.File]int  // Of small files, since the last change to a larger one.
	records  bool                  // The trainer writes one slow file after another while it makes steps.
	hasParts bool                  // A file that cannot be a note has been written.
}

// A state is how a side file was when it last changed.
type state struct {
	isOpen   bool
	modified int64
}

// New gives a finder that has seen no change.
func New(c judge.Config, writes *journal.Journal) *Finder {
	return &Finder{
		config: c, journal: writes, hasParts: hasLargeSave(c.Past),
		sides: map[journal.File]state{}, notes: map[journal.File]bool{}, seen: map[journal.File]bool{},
		rewrites: map[journal.File]int{},
	}
}

// hasLargeSave reports whether any of some saves is too large to be a note.
func hasLargeSave(past []manifest.Save) bool {
	return slices.ContainsFunc(past, func(p manifest.Save) bool { return p.Bytes() >= journal.SmallFile })
}

// Is reports whether a file is a side file. A note is one that is of use only when it is closed.
func (s *Finder) Is(f journal.File) (side, note bool) {
	_, side = s.sides[f]
	return side, s.notes[f]
}

// NoteFirstStep sets aside the files that a writer has had open since before a time by its own clock.
func (s *Finder) NoteFirstStep(writer string, clock int64) {
	if !s.journal.HasSteps { // What was written so far was no save.
		s.hasParts = hasLargeSave(s.config.Past)
	}
	for _, w := range s.standing() {
		if w.Writer == writer && w.Open && w.First.Changed < clock {
			s.setAside(w.File(), w.Change)
		}
	}
}

// standing gives the last unsaved write to each file.
func (s *Finder) standing() []*journal.Write {
	return slices.DeleteFunc(slices.Clone(s.journal.Unsaved), func(w *journal.Write) bool { return w.Replaced })
}

// Note reports whether a change is to a side file.
func (s *Finder) Note(f journal.File, c *checkpoint.Change) bool {
	was, wasSide := s.sides[f]
	// A file that was open at a stop's signal is reported as open once more, after its closing.
	wasOpen := was.isOpen || wasSide && c.Open && c.Time == was.modified
	if stored := s.journal.Stored(c.Name); (stored.Side || stored.Open) && !s.seen[f] {
		s.seen[f] = true
		goesOn := !wasSide && !c.Format.IsSave() && (c.Size > 0 || c.Open)
		wasOpen = wasOpen || goesOn
	}
	isMarker := checkpoint.IsMarker(s.config.Markers, c.Name)
	mayBeNote := c.Size < journal.SmallFile && !c.Format.IsSave() && !isMarker
	if mayBeNote && !c.Open && (!c.New || len(s.rewrites) < maxCounted) {
		s.rewrites[f]++
	}
	isPicture := c.Format == checkpoint.Media && !s.journal.IsInNewDirectory(f)
	isStillAlone := len(s.journal.Unsaved) == 0 && !s.hasParts

	switch {
	case wasOpen, wasSide && c.Removed, s.notes[f] && (mayBeNote || isStillAlone):
	case c.Side, c.Grew && !isMarker, c.Format == checkpoint.Database, isPicture:
	case mayBeNote && s.hasParts && s.rewrites[f] >= noteRewrites:
		s.notes[f] = true
	default:
		delete(s.sides, f)
		delete(s.notes, f)
		if !mayBeNote && !c.Open {
			s.hasParts = true
			clear(s.rewrites)
		}
		return false
	}
	s.setAside(f, c)
	return true
}

func (s *Finder) setAside(f journal.File, c *checkpoint.Change) {
	s.sides[f] = state{isOpen: c.Open, modified: c.Time}
	if s.journal.Latest(f) != nil {
		s.journal.Drop(func(w *journal.Write) bool { return w.File() == f })
	}
}

// FindHeld sets aside the files that time has shown to be no parts of a save.
// It gives the next time at which that may happen.
func (s *Finder) FindHeld(now time.Time) (next time.Time) {
	standing := s.standing()
	s.records = s.records || showsRecording(standing)
	for _, w := range standing {
		due := s.heldSince(w)
		switch {
		case len(standing) == 1 && len(s.journal.Unsaved) >= restlessRewrites:
			s.notes[w.File()] = true
			s.setAside(w.File(), w.Change)
		case !due.IsZero() && !due.After(now), s.records && mayBeRecording(w):
			s.setAside(w.File(), w.Change)
		default:
			next = moment.Earliest(next, due)
		}
	}
	return next
}

func isSlow(w *journal.Write) bool {
	return float64(w.Size-w.First.Size) <= savingSpeed*max(w.At.Sub(w.Began).Seconds(), 1)
}

func mayBeRecording(w *journal.Write) bool {
	return w.SpansStep && w.Format == checkpoint.Opaque && isSlow(w)
}

// showsRecording reports whether such files have kept other changes from being finished for a long quiet.
func showsRecording(unsaved []*journal.Write) bool {
	var began, ended time.Time
	for _, w := range unsaved {
		if mayBeRecording(w) && !w.Open && w.At.Sub(w.Began) >= time.Second {
			began = moment.Earliest(began, w.Began)
			ended = moment.Later(ended, w.At)
		}
	}
	return ended.Sub(began) >= judge.MinLongQuiet
}

// heldSince is the time from which an open file counts as a log or a buffer, or zero if nothing points to that yet.
func (s *Finder) heldSince(w *journal.Write) time.Time {
	if !w.Open || !isSlow(w) {
		return time.Time{}
	}
	patience := s.config.Interval
	stored := s.journal.Stored(w.Name)
	mayBeSavedAgain := stored.Name != "" && w.Size <= 2*stored.Size // A log outgrows what was stored of it.
	if mayBeSavedAgain || w.Format.IsSave() {
		patience = max(patience, judge.MinLongQuiet)
	}
	if w.Format == checkpoint.Text {
		return w.Began.Add(patience)
	}
	// A slow part of a save is opened with the others. This file was open long before another was written.
	i := slices.IndexFunc(s.journal.Unsaved, func(other *journal.Write) bool {
		return other.Writer == w.Writer && !other.Open && other.Began.Sub(w.Began) >= patience
	})
	if i < 0 {
		return time.Time{}
	}
	return s.journal.Unsaved[i].At.Add(s.config.Interval)
}
