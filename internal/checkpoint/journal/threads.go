package journal

import (
	"maps"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// doubtTime is how long it counts against all threads that one has outlived its save.
const doubtTime = 10 * time.Minute

// Threads is what the Python hook has said of the threads that save while training goes on. A thread that is still
// there shows that its save is under way only if this trainer's threads have been seen to end with their saves.
// Others go on to upload them, or wait for the next in a way that the hook does not know.
type Threads struct {
	until        map[string]time.Time // Of the saves that have not been seen to end.
	began        time.Time            // The last time when one began while none was under way.
	lingered     time.Time            // When a thread was last found to have outlived its save.
	endWithSaves bool
}

// Note takes news of one save.
func (t *Threads) Note(now time.Time, news manifest.InThread) {
	_, isKnown := t.until[news.Name]
	switch {
	case news.Lingered:
		delete(t.until, news.Name)
		t.doubt(now)
	case news.Within == 0:
		delete(t.until, news.Name)
		t.endWithSaves = now.Sub(t.lingered) > doubtTime
	case isKnown:
		t.until[news.Name] = now.Add(news.Within)
	default:
		t.forgetOverdue(now)
		if len(t.until) == 0 {
			t.began = now
		}
		t.until[news.Name] = now.Add(news.Within)
	}
}

func (t *Threads) doubt(now time.Time) {
	t.lingered = now
	t.endWithSaves = false
}

func (t *Threads) forgetOverdue(now time.Time) {
	before := len(t.until)
	maps.DeleteFunc(t.until, func(_ string, until time.Time) bool { return until.Before(now) })
	if len(t.until) < before {
		t.doubt(now)
	}
}

// Until is the time up to which some thread may still add to its save, or zero if none is known to be at work.
func (t *Threads) Until() (last time.Time) {
	if !t.endWithSaves {
		return last
	}
	for _, until := range t.until {
		last = moment.Later(last, until)
	}
	return last
}

// hadBegun reports whether a change came after the start of the saves that are under way.
// The hook's news and the files' changes come by different ways, so their times may differ a little.
func (t *Threads) hadBegun(at time.Time) bool { return at.After(t.began.Add(-checkpoint.PushInterval)) }
