package rounds

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
)

// A trainer is one writer that makes a step every 200 ms. The simulation has all other styles.
type trainer struct {
	seen    *observer
	now     time.Time
	step    int64
	written map[string]bool
	saves   []Save // Those that were finished, and not minor.
}

func noPoint(string) (manifest.Entry, bool) { return manifest.Entry{}, false }

func newTrainer() *trainer {
	t := &trainer{now: time.Unix(1000, 0), written: map[string]bool{}}
	t.seen = newObserver(judge.Config{Interval: 5 * time.Second, Alone: true}, noPoint)
	t.train(time.Second)
	return t
}

func (t *trainer) train(d time.Duration) {
	for end := t.now.Add(d); t.now.Before(end); {
		since := t.now
		t.now = t.now.Add(200 * time.Millisecond)
		before := checkpoint.Step{Number: t.step, Time: since.UnixNano()}
		t.step++
		made := checkpoint.Step{Number: t.step, Time: t.now.UnixNano()}
		t.seen.noteSteps("w", checkpoint.Steps{Recent: []checkpoint.Step{before, made}})
		t.seen.journal.Stepped(t.now, since)
		t.now = t.now.Add(time.Nanosecond)
		if v := t.seen.verdict(t.now); v.Finished {
			if save := t.seen.finish(t.now, v.Evidence); save.Ended != 0 {
				t.saves = append(t.saves, save)
			}
		}
	}
}

func (t *trainer) note(name string, size int64, format checkpoint.Format, open bool) {
	c := checkpoint.Change{New: !t.written[name], Format: format, Changed: t.now.UnixNano()}
	c.Entry = manifest.Entry{Name: name, Size: size, Time: c.Changed, Open: open}
	t.written[name] = true
	t.seen.noteChanges(t.now, "w", c.Changed, []checkpoint.Change{c})
}

// save gives the step at which it wrote.
func (t *trainer) save(name string, size int64, format checkpoint.Format) (step int64) {
	t.note(name, size, format, false)
	return t.step
}

func (t *trainer) expectNewest(test *testing.T, step, bytes int64) {
	test.Helper()
	if len(t.saves) == 0 {
		test.Fatal("no save is finished")
	}
	if newest := t.saves[len(t.saves)-1]; newest.Step != step || newest.Bytes != bytes {
		test.Errorf("the newest save has step %d and %d bytes, not %d and %d", newest.Step, newest.Bytes, step, bytes)
	}
}

func TestAMarkerThatEndsOnlyTheBestSavesHoldsUpFewOthers(t *testing.T) {
	for pattern, mostBehind := range map[string]int{"last%.0s": 2, "model-%s": 4} {
		tr := newTrainer()
		var steps []int64
		for save := range 20 {
			steps = append(steps, tr.save(fmt.Sprintf(pattern, fmt.Sprint(save)), 1<<20, checkpoint.Opaque))
			if save < 2 || save == 9 {
				tr.save(fmt.Sprint("best", save), 1<<20, checkpoint.Opaque)
				tr.save("latest", 20, checkpoint.Opaque)
			}
			tr.train(8 * time.Second)
			if newest := tr.saves[len(tr.saves)-1].Step; newest < steps[max(save-mostBehind, 0)] {
				t.Errorf("%s: after save %d, the newest point has step %d of %v", pattern, save, newest, steps)
			}
		}
	}
}

func TestSavesThatFailBeforeTheirMarkerAreNoPointsAtOnce(t *testing.T) {
	tr := newTrainer()
	var step int64
	for range 2 {
		tr.save("ck/model", 1<<20, checkpoint.Whole)
		tr.save("ck/optimizer", 2<<20, checkpoint.Whole)
		tr.save("ck/trainer_state.json", 900, checkpoint.Opaque)
		tr.train(time.Minute)
		step = tr.save("best", 1<<20, checkpoint.Whole)
		tr.train(time.Minute)
	}
	for range 2 {
		tr.save("ck/model", 1<<20, checkpoint.Whole)
		tr.train(8 * time.Second)
		tr.expectNewest(t, step, 1<<20)
	}
}

func TestASaveIsNotLikeOneThatItDwarfs(t *testing.T) {
	tr := newTrainer()
	tr.save("state", 100_000, checkpoint.Opaque)
	tr.train(time.Minute)
	tr.save("state", 2<<20, checkpoint.Opaque)
	ends := map[string]checkpoint.Ending{"w": {Exit: checkpoint.Failed}}
	if _, why := tr.seen.judge.JudgeEnd(tr.now, ends); why == "" {
		t.Error("the save outlives an exception")
	}
}

func TestASaveInAnswerToASignalMayCloselyFollowAnother(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string // The files on each side of the signal. A usual save has three.
		comesBack     bool
	}{
		"both are whole":                 {"3a 3b 3c", "4a 4b 4c", true},
		"the answer lacks a file":        {"3a 3b 3c", "4a 4b", false},
		"the signal has ended the first": {"3a", "4a 4b 4c", true},
		"the signal has no answer":       {"3a", "", false},
		"one save lies on both sides":    {"3a", "3b", false},
	} {
		tr := &trainer{now: time.Unix(1000, 0), written: map[string]bool{}}
		tr.seen = newObserver(judge.Config{Interval: 5 * time.Second, Alone: true}, noPoint)
		write := func(names string, pause time.Duration) {
			for name := range strings.FieldsSeq(names) {
				tr.save(name, 1<<20, checkpoint.Opaque)
			}
			tr.now = tr.now.Add(pause)
		}
		for _, names := range []string{"1a 1b 1c", "2a 2b 2c"} {
			write(names, 10*time.Second)
			tr.seen.finish(tr.now, manifest.Quiet)
		}
		write(c.before, 2*time.Second)
		end := checkpoint.Ending{Exit: checkpoint.Yielded, Signalled: tr.now.UnixNano()}
		write(c.after, time.Second)
		ends := map[string]checkpoint.Ending{"w": end}
		if _, why := tr.seen.judge.JudgeEnd(tr.now, ends); (why == "") != c.comesBack {
			t.Errorf("%s: the reason for a rollback is %q", name, why)
		}
	}
}

func TestASecondSaveOverTheFirstNeedsNoQuiet(t *testing.T) {
	tr := newTrainer()
	var step int64
	for range 2 {
		step = tr.save("model", 1<<20, checkpoint.Opaque)
		tr.save("optimizer", 1<<20, checkpoint.Opaque)
		tr.train(time.Second)
	}
	tr.expectNewest(t, step, 2<<20)
}

func TestRecordingsThatFollowEachOtherStopNoSaves(t *testing.T) {
	tr := newTrainer()
	var step int64
	for episode := range 20 {
		name := fmt.Sprint("episode", episode)
		for second := range int64(3) {
			tr.note(name, 60_000*second, checkpoint.Opaque, true)
			if episode%3 == 0 && second == 1 {
				step = tr.save("model", 200_000, checkpoint.Opaque)
			}
			tr.train(time.Second)
		}
		tr.note(name, 200_000, checkpoint.Opaque, false)
	}
	tr.expectNewest(t, step, 200_000)
}

func TestADumpBesideAFrameworksSavesIsNoSave(t *testing.T) {
	for _, size := range []int64{50_000, 3_000_000} {
		tr := newTrainer()
		step := tr.save("model", 160_000, checkpoint.Whole)
		tr.train(6 * time.Second)
		tr.save("samples", size, checkpoint.Opaque)
		tr.train(time.Minute)
		tr.expectNewest(t, step, 160_000)
		if len(tr.seen.journal.Unsaved) > 0 {
			t.Errorf("a dump of %d bytes is in no point", size)
		}
	}
}

func TestOneGiantOutputMakesNoLaterSaveMinor(t *testing.T) {
	tr := newTrainer()
	for save, size := range []int64{1 << 20, 1 << 20, 100 << 20, 1 << 20, 1 << 20} {
		step := tr.save(fmt.Sprint("output", save), size, checkpoint.Opaque)
		tr.train(10 * time.Second)
		tr.expectNewest(t, step, size)
	}
}

func TestASaveIsDatedByTheLastStepBeforeIt(t *testing.T) {
	// Step n is made at n seconds, and the save half a second after step 20.
	list := func(from, to, late int64) (steps checkpoint.Steps) {
		for n := from; n <= to; n++ {
			steps.Recent = append(steps.Recent, checkpoint.Step{Number: n, Time: (2000+n)*1e9 + late})
		}
		return steps
	}
	for name, lists := range map[string][]checkpoint.Steps{
		"a stale list comes first":         {list(10, 12, 0), list(18, 20, 0)},
		"a stale list comes last":          {list(18, 20, 0), list(10, 12, 0)},
		"a later list begins after it":     {list(18, 20, 0), list(25, 28, 0)},
		"a peer is ahead of its writer":    {list(19, 21, 0), list(18, 30, -5e9)},
		"a lost lead's peer steps at once": {list(10, 12, 0), list(17, 22, -5e8).ForLead()},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrainer()
			tr.now = time.Unix(2020, 5e8)
			tr.save("model", 1<<20, checkpoint.Whole)
			for _, steps := range lists {
				tr.seen.noteSteps("w", steps)
			}
			if got := tr.seen.finish(tr.now, manifest.Exit).Step; got != 20 {
				t.Errorf("the save has step %d", got)
			}
		})
	}
}

func TestASaveThatIsSeenLateIsDatedByItsFile(t *testing.T) {
	tr := newTrainer()
	c := checkpoint.Change{New: true, Format: checkpoint.Whole, Changed: 2004e9}
	c.Entry = manifest.Entry{Name: "model", Size: 1 << 20, Time: 2002e9}
	tr.seen.noteChanges(time.Unix(0, c.Changed), "w", c.Changed, []checkpoint.Change{c})
	tr.seen.noteSteps("w", checkpoint.Steps{Recent: []checkpoint.Step{
		{Number: 20, Time: 2001e9}, {Number: 21, Time: 2003e9}, {Number: 22, Time: 2005e9},
	}})
	if got := tr.seen.finish(tr.now, manifest.Step).Step; got != 20 {
		t.Errorf("the save has step %d", got)
	}
}

func TestSavesThatTheTrainerHasReportedOutliveItsFailure(t *testing.T) {
	for name, c := range map[string]struct {
		reported  int
		exit      checkpoint.Exit
		comesBack bool
	}{
		"both are reported":        {2, checkpoint.Failed, true},
		"the second has not ended": {1, checkpoint.Failed, false},
		"none is reported":         {0, checkpoint.Failed, false},
		"the disk is lost":         {2, checkpoint.Lost, false},
	} {
		tr := newTrainer()
		for n := range 2 {
			dir := fmt.Sprint("checkpoint-", n)
			tr.now = tr.now.Add(10 * time.Millisecond)
			tr.save(dir+"/optimizer.pt", 1<<20, checkpoint.Whole)
			tr.save(dir+"/loop.json", 900, checkpoint.Opaque)
			report := manifest.Reported{Name: dir, Last: dir + "/loop.json"}
			if n < c.reported {
				report.Time = tr.now.UnixNano()
				tr.seen.judge.Reported = report
			}
		}
		ends := map[string]checkpoint.Ending{"w": {Exit: c.exit}}
		_, why := tr.seen.judge.JudgeEnd(tr.now.Add(20*time.Millisecond), ends)
		if (why == "") != c.comesBack {
			t.Errorf("%s: the reason for a rollback is %q", name, why)
		}
	}
}

func TestAReportedSaveOutlivesAKillThoughAnotherRanksFileFollowsItsMarker(t *testing.T) {
	for _, isReported := range []bool{true, false} {
		tr := newTrainer()
		for n, order := range []string{"rng_state_1.pth trainer_state.json", "trainer_state.json rng_state_1.pth"} {
			tr.train(time.Minute)
			dir := fmt.Sprint("checkpoint-", n)
			tr.save(dir+"/0.distcp", 1<<20, checkpoint.Opaque)
			for name := range strings.FieldsSeq(order) {
				tr.save(dir+"/"+name, 900, checkpoint.Opaque)
			}
			if isReported {
				last := dir + "/trainer_state.json"
				tr.seen.judge.Reported = manifest.Reported{Name: dir, Last: last, Time: tr.now.UnixNano()}
			}
		}
		_, why := tr.seen.judge.JudgeEnd(tr.now, map[string]checkpoint.Ending{"w": {Exit: checkpoint.Killed}})
		if (why == "") != isReported {
			t.Errorf("where the report is %v, the reason for a rollback is %q", isReported, why)
		}
	}
}

func TestReportedSavesInQuickSuccessionHaveTheStepOfTheLast(t *testing.T) {
	tr := newTrainer()
	var step int64
	for n := range 2 {
		name := fmt.Sprint(n, ".ckpt")
		tr.train(400 * time.Millisecond)
		step = tr.save(name, 1<<20, checkpoint.Whole)
		tr.seen.judge.Reported = manifest.Reported{Name: name, Last: name, Time: tr.now.UnixNano()}
	}
	tr.train(time.Minute)
	if got := tr.saves[len(tr.saves)-1].Step; got != step {
		t.Errorf("the newest save has step %d, not %d", got, step)
	}
}
