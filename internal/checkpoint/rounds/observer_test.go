package rounds

import (
	"fmt"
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

func TestAThirdSaveInTheBackgroundNeedsNoLongQuiet(t *testing.T) {
	tr := newTrainer()
	for save := range 4 {
		step := tr.save(fmt.Sprint(save, "/model"), 1<<20, checkpoint.Opaque)
		tr.train(time.Second)
		tr.save(fmt.Sprint(save, "/optimizer"), 1<<20, checkpoint.Opaque)
		tr.train(11 * time.Second)
		if save > 1 {
			tr.expectNewest(t, step, 2<<20)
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
