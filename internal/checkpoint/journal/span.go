package journal

import (
	"cmp"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/moment"
)

// This file measures the time that some writes took, and finds the pauses and steps among them.

// A Span is the time that some writes took. Only those that break a quiet count.
type Span struct {
	First, Ended time.Time
	Began        time.Time       // Of the first large file. It is zero if there is none.
	Pauses       []time.Duration // Those that are too short to be told from delays in reporting are none.
}

// SpanOf measures some writes that follow a save. If the end of that is zero, pauses count from their first large file.
func (s Scale) SpanOf(writes []*Write, followed time.Time) (span Span) {
	for _, w := range writes {
		if !s.BreaksQuiet(w) {
			continue
		}
		counts := !followed.IsZero() || !span.Began.IsZero()
		if pause := w.Began.Sub(moment.Later(followed, span.Ended)); counts && pause >= checkpoint.PushInterval {
			span.Pauses = append(span.Pauses, pause)
		}
		if s.WasLarge(w) {
			span.Began = moment.Earliest(span.Began, w.Began)
		}
		span.First = moment.Earliest(span.First, w.Began)
		span.Ended = moment.Later(span.Ended, w.At)
	}
	return span
}

// StepsAmong tells of the steps that came between the largest of some writes.
type StepsAmong struct {
	Count   int
	Closest time.Duration // The least time between two different files that had a step between them, or 0.
	Nearest int64         // The fewest steps between two such files.
	Widest  int64         // The most steps between two files, or before the first.
	First   time.Time     // When the first step followed such a file, or zero.
	Since   int           // The index of the first write after the last of those steps, or 0 if there was none.
}

// FindSteps looks for steps between some writes. after is the step of the save before them, or 0 if that is not known.
func (s Scale) FindSteps(writes []*Write, after int64) StepsAmong {
	var found StepsAmong
	var previous *Write
	var last time.Time
	for _, w := range writes {
		if !s.mayBePart(w) {
			continue
		}
		steps := w.Step - cmp.Or(after, w.Step)
		after = w.Step
		found.Widest = max(found.Widest, steps)
		if previous != nil && !previous.AwaitsStep() && w.Began.After(previous.Followed) {
			found.Count++
			if w.Name != previous.Name {
				apart := w.Began.Sub(previous.At)
				found.Closest = min(cmp.Or(found.Closest, apart), apart)
				found.Nearest = max(min(cmp.Or(found.Nearest, steps), steps), 1)
			}
			last = previous.Followed
		}
		found.First = moment.Earliest(found.First, w.Followed)
		previous = w
	}
	found.Since = max(slices.IndexFunc(writes, func(w *Write) bool { return w.Began.After(last) }), 0)
	return found
}

// FindPause gives the last pause between large files that lasted over some time, and the index of the first write
// that came so late. Both are 0 if there was no such pause.
func (s Scale) FindPause(writes []*Write, least time.Duration) (pause time.Duration, since int) {
	resumed := 0
	var ended time.Time
	for i, w := range writes {
		if resumed == 0 && !ended.IsZero() && w.Began.Sub(ended) > least {
			resumed = i
		}
		if !s.WasLarge(w) {
			continue
		}
		if resumed > 0 {
			pause = w.Began.Sub(ended)
			since = resumed
		}
		resumed = 0
		ended = moment.Later(ended, w.At)
	}
	return pause, since
}
