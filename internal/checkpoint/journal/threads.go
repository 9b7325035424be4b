package journal

import (
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// Threads is what the Python hook has said of the threads that save while training goes on.
// Its news and the files' changes come by different ways, so their times may differ by a PushInterval.
type Threads struct {
	until        map[string]time.Time // Of the saves that have not been seen to end.
	began, ended time.Time            // Of the last time in which any was under way.
}

// Note takes news of one save.
func (t *Threads) Note(now time.Time, news manifest.InThread) {
	if news.Within <= 0 {
		delete(t.until, news.Name)
		t.ended = now
		return
	}
	if _, goesOn := t.until[news.Name]; !goesOn && !t.Until().After(now) {
		t.began = now
	}
	t.until[news.Name] = now.Add(news.Within)
}

// Until is the time up to which some thread may still add to its save. It is zero if all have ended.
func (t *Threads) Until() (last time.Time) {
	for _, until := range t.until {
		last = moment.Later(last, until)
	}
	return last
}

// HaveEndedAfter reports whether a change that was made at some time belongs to a save that has been seen to end.
func (t *Threads) HaveEndedAfter(at time.Time) bool {
	return t.hadBegun(at) && !t.Until().After(at) && at.Before(t.ended.Add(checkpoint.PushInterval))
}

// areAtWorkOn reports whether a write belongs to a save that is under way.
func (t *Threads) areAtWorkOn(w *Write, now time.Time) bool {
	return t.hadBegun(w.At) && t.Until().After(now)
}

func (t *Threads) hadBegun(at time.Time) bool { return at.After(t.began.Add(-checkpoint.PushInterval)) }
