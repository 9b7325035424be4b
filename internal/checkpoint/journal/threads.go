package journal

import (
	"time"

	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

const (
	// doubtTime is how long threads hold up no save once they have held one up in vain.
	doubtTime = 10 * time.Minute
	// Threads that begin new saves for so long, with no rest of restTime, would never let one be finished.
	restlessTime = 30 * time.Second
	restTime     = time.Second
	// newsLag is how far apart the hook's news of a file and that file's change may come.
	newsLag = 2 * time.Second
)

// Threads is what the Python hook has said of the threads that save while training goes on. A thread that is still
// there shows that its save is under way only if this trainer's threads have been seen to end with their saves.
// Others go on to upload them, or wait for the next in a way that the hook does not know.
type Threads struct {
	atWork       map[string]*thread
	began, ended time.Time // Of the last stretch in which some were at work.
	doubted      time.Time
	proven       int64 // The largest file of those that have ended with their saves, or 0.
}

type thread struct {
	until   time.Time
	wrote   map[int64]time.Time // When it last wrote a file of each size. Its names change with renames.
	largest int64
}

// Note takes news of one thread.
func (t *Threads) Note(now time.Time, news manifest.InThread) {
	if news.Within == 0 {
		t.end(now, news)
		return
	}
	if t.atWork[news.Name] == nil {
		t.begin(now, news.Name)
	}
	own := t.atWork[news.Name]
	own.until = now.Add(news.Within)
	own.wrote[news.Size] = now
	own.largest = max(own.largest, news.Size)
}

func (t *Threads) begin(now time.Time, name string) {
	for other, earlier := range t.atWork {
		if earlier.until.Before(now) {
			t.end(now, manifest.InThread{Name: other, Lingered: true})
		}
	}
	if len(t.atWork) == 0 && now.Sub(t.ended) > restTime {
		t.began = now
	} else if now.Sub(t.began) > restlessTime {
		t.doubt(now)
	}
	t.atWork[name] = &thread{wrote: map[int64]time.Time{}}
}

func (t *Threads) end(now time.Time, news manifest.InThread) {
	own := t.atWork[news.Name]
	delete(t.atWork, news.Name)
	t.ended = now
	if news.Lingered {
		t.doubt(now)
	} else if own != nil && now.Sub(t.doubted) > doubtTime {
		t.proven = max(t.proven, own.largest)
	}
}

func (t *Threads) doubt(now time.Time) {
	t.doubted = now
	t.proven = 0
}

// savingUntil gives a function that says until when a thread may still add to the save of a write.
// That is zero for a write of no thread that is at work.
func (t *Threads) savingUntil() func(*Write) time.Time {
	type file struct{ wrote, until time.Time }
	bySize := map[int64]file{}
	for _, own := range t.atWork {
		if manifest.IsMinorBeside(t.proven, own.largest) { // Threads that write samples prove nothing of it.
			continue
		}
		for size, wrote := range own.wrote {
			bySize[size] = file{moment.Later(bySize[size].wrote, wrote), moment.Later(bySize[size].until, own.until)}
		}
	}
	return func(w *Write) time.Time {
		if f := bySize[w.Size]; w.LeavesFile() && w.At.Before(f.wrote.Add(newsLag)) {
			return f.until
		}
		return time.Time{}
	}
}

// SavingUntil is the time up to which a thread that has written a large file may add to its save, or zero.
func (j *Journal) SavingUntil(s Scale) (last time.Time) {
	until := j.Threads.savingUntil()
	for _, w := range j.Unsaved {
		if s.IsLarge(w) {
			last = moment.Later(last, until(w))
		}
	}
	return last
}
