package rounds

import (
	"fmt"
	"testing"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

// These tests have the hook tell of the threads that save.

const modelBytes = 1 << 20

func (t *trainer) saveInThread(thread, name string, size int64) (step int64) {
	t.seen.journal.Threads.Note(t.now, manifest.InThread{Name: thread, Size: size, Within: 30 * time.Second})
	return t.save(name, size, checkpoint.Whole)
}

func (t *trainer) endThread(name string) {
	t.seen.journal.Threads.Note(t.now, manifest.InThread{Name: name})
}

// newThreadedTrainer has made one save of one file, in a thread that ended with it.
func newThreadedTrainer() *trainer {
	t := newTrainer()
	t.saveInThread("first", "model", modelBytes)
	t.endThread("first")
	t.train(time.Minute)
	return t
}

func (t *trainer) outlives(exit checkpoint.Exit) bool {
	afterUploads := t.now.Add(time.Hour)
	_, why := t.seen.judge.JudgeEnd(afterUploads, map[string]checkpoint.Ending{"w": {Exit: exit}})
	return why == ""
}

func TestAThreadsSaveIsFinishedOnlyAfterItsEnd(t *testing.T) {
	for _, pause := range []time.Duration{400 * time.Millisecond, 8 * time.Second, 25 * time.Second} {
		tr := newThreadedTrainer()
		for range 4 {
			finished := len(tr.saves)
			step := tr.saveInThread("saver", "model", modelBytes)
			tr.train(pause)
			if len(tr.saves) > finished {
				t.Fatalf("a part is finished within %s", pause)
			}
			tr.saveInThread("saver", "optimizer", 2*modelBytes)
			tr.endThread("saver")
			tr.train(40 * time.Second)
			tr.expectNewest(t, step, 3*modelBytes)

			tr.save("export", modelBytes, checkpoint.Whole) // It is like the first part of a save.
			tr.train(time.Minute)
		}
	}
}

func TestASaveWaitsForEachRanksThread(t *testing.T) {
	tr := newThreadedTrainer()
	step := tr.saveInThread("1", "model1", modelBytes)
	tr.saveInThread("0", "model0", modelBytes)
	tr.saveInThread("0", "optimizer0", 2*modelBytes)
	tr.endThread("0")
	tr.train(10 * time.Second)
	if len(tr.saves) > 1 {
		t.Fatal("it is finished without one rank's optimizer")
	}
	tr.saveInThread("1", "optimizer1", 2*modelBytes)
	tr.endThread("1")
	tr.train(40 * time.Second)
	tr.expectNewest(t, step, 6*modelBytes)
}

func TestAQuickSaveInAThreadNeedsOnlyAStep(t *testing.T) {
	tr := newThreadedTrainer()
	step := tr.saveInThread("saver", "model", modelBytes)
	tr.endThread("saver")
	tr.train(400 * time.Millisecond)
	tr.expectNewest(t, step, modelBytes)
}

func TestThreadsThatOutliveTheirSavesHoldUpNone(t *testing.T) {
	for _, areSeenToEnd := range []bool{false, true} {
		tr := newTrainer()
		for save := range 8 {
			tr.saveInThread("sampler", "sample", 5000)
			tr.endThread("sampler")
			step := tr.saveInThread(fmt.Sprint(save), "model", modelBytes)
			tr.train(7 * time.Second)
			if len(tr.saves) != save+1 || tr.saves[save].Step != step {
				t.Fatalf("after save %d, the finished ones are %v", save, tr.saves)
			}
			if areSeenToEnd && save > 0 {
				tr.seen.journal.Threads.Note(tr.now, manifest.InThread{Name: fmt.Sprint(save - 1), Lingered: true})
			}
		}
	}
}

func TestThreadsThatNeverRestHoldUpFewSaves(t *testing.T) {
	tr := newThreadedTrainer()
	for save := range 20 {
		step := tr.saveInThread(fmt.Sprint(save), "model", modelBytes)
		tr.train(8 * time.Second)
		tr.endThread(fmt.Sprint(save))
		if save > 4 {
			tr.expectNewest(t, step, modelBytes)
		}
	}
}

func TestAThreadThatWritesSamplesHoldsUpNoSave(t *testing.T) {
	tr := newThreadedTrainer()
	tr.saveInThread("sampler", "sample", 5000)
	tr.train(time.Second)
	step := tr.save("model", modelBytes, checkpoint.Whole)
	tr.train(400 * time.Millisecond)
	if len(tr.saves) != 2 || tr.saves[1].Step != step {
		t.Errorf("the finished saves are %v", tr.saves)
	}
}

func TestAThreadsSaveOutlivesADeathOnlyIfItHadEnded(t *testing.T) {
	tr := newThreadedTrainer()
	tr.saveInThread("saver", "model", modelBytes)
	if tr.outlives(checkpoint.Killed) {
		t.Error("it comes back while the thread is at work")
	}
	tr.endThread("saver")
	if !tr.outlives(checkpoint.Killed) {
		t.Error("it is rolled back after the thread has ended")
	}
}

func TestASaveForAStopMayReplaceThatOfAThread(t *testing.T) {
	tr := newThreadedTrainer()
	tr.saveInThread("uploader", "model", modelBytes)
	tr.train(5 * time.Second)
	tr.save("model", modelBytes, checkpoint.Whole)
	if !tr.outlives(checkpoint.Yielded) {
		t.Error("it is rolled back")
	}
}
