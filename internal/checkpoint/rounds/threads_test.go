package rounds

import (
	"fmt"
	"testing"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

// These tests have the hook tell of the threads that save.

func (t *trainer) beginThread(name string) {
	t.seen.journal.Threads.Note(t.now, manifest.InThread{Name: name, Within: 30 * time.Second})
}

func (t *trainer) endThread(name string) {
	t.seen.journal.Threads.Note(t.now, manifest.InThread{Name: name})
}

// newThreadedTrainer has made one save of one file, in a thread that ended with it.
func newThreadedTrainer() *trainer {
	t := newTrainer()
	t.beginThread("first")
	t.save("model", 1<<20, checkpoint.Whole)
	t.endThread("first")
	t.train(time.Minute)
	return t
}

func TestAThreadsSaveIsFinishedOnlyAfterItsEnd(t *testing.T) {
	const size = 1 << 20
	for _, pause := range []time.Duration{400 * time.Millisecond, 8 * time.Second, 25 * time.Second} {
		tr := newThreadedTrainer()
		for range 4 {
			finished := len(tr.saves)
			tr.beginThread("saver")
			step := tr.save("model", size, checkpoint.Whole)
			tr.train(pause)
			if len(tr.saves) > finished {
				t.Fatalf("a part is finished within %s", pause)
			}
			tr.save("optimizer", 2*size, checkpoint.Whole)
			tr.endThread("saver")
			tr.train(40 * time.Second)
			tr.expectNewest(t, step, 3*size)

			tr.save("export", size, checkpoint.Whole) // It is like the first part of a save.
			tr.train(time.Minute)
		}
	}
}

func TestASaveWaitsForEachRanksThread(t *testing.T) {
	tr := newThreadedTrainer()
	tr.beginThread("0")
	tr.beginThread("1")
	step := tr.save("shard0", 1<<20, checkpoint.Whole)
	tr.endThread("0")
	tr.train(10 * time.Second)
	if len(tr.saves) > 1 {
		t.Fatal("one shard is finished")
	}
	tr.save("shard1", 1<<20, checkpoint.Whole)
	tr.endThread("1")
	tr.train(40 * time.Second)
	tr.expectNewest(t, step, 2<<20)
}

func TestAQuickSaveInAThreadNeedsOnlyAStep(t *testing.T) {
	tr := newThreadedTrainer()
	tr.beginThread("saver")
	step := tr.save("model", 1<<20, checkpoint.Whole)
	tr.endThread("saver")
	tr.train(400 * time.Millisecond)
	tr.expectNewest(t, step, 1<<20)
}

func TestThreadsThatOutliveTheirSavesHoldUpNone(t *testing.T) {
	for _, areSeenToEnd := range []bool{false, true} {
		tr := newTrainer()
		for save := range 8 {
			tr.beginThread(fmt.Sprint(save))
			step := tr.save("model", 1<<20, checkpoint.Whole)
			tr.train(7 * time.Second)
			tr.expectNewest(t, step, 1<<20)
			if areSeenToEnd && save > 0 {
				tr.seen.journal.Threads.Note(tr.now, manifest.InThread{Name: fmt.Sprint(save - 1), Lingered: true})
			}
		}
	}
}

func TestSuchThreadsHoldUpFewSavesBesideOthers(t *testing.T) {
	tr := newThreadedTrainer()
	for save := range 20 {
		tr.beginThread("sample")
		tr.endThread("sample")
		tr.beginThread(fmt.Sprint(save))
		step := tr.save("model", 1<<20, checkpoint.Whole)
		tr.train(8 * time.Second)
		if save > 4 {
			tr.expectNewest(t, step, 1<<20)
		}
	}
}

func TestAThreadsSaveOutlivesADeathOnlyIfItHadEnded(t *testing.T) {
	for _, hasEnded := range []bool{false, true} {
		tr := newThreadedTrainer()
		tr.beginThread("saver")
		tr.save("model", 1<<20, checkpoint.Whole)
		if hasEnded {
			tr.endThread("saver")
		}
		afterUploads := tr.now.Add(time.Hour)
		_, why := tr.seen.judge.JudgeEnd(afterUploads, map[string]checkpoint.Ending{"w": {Exit: checkpoint.Killed}})
		if comesBack := why == ""; comesBack != hasEnded {
			t.Errorf("the thread has ended: %t; the reason for a rollback is %q", hasEnded, why)
		}
	}
}
