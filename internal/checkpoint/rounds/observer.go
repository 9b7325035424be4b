package rounds

import (
	"maps"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/sidefile"
	"muster/internal/moment"
)

// An observer passes a group's reports to its journal, past the side files, and asks the judge about them.
type observer struct {
	config   judge.Config
	journal  *journal.Journal
	sides    *sidefile.Finder
	judge    *judge.Judge
	stepping map[string]bool       // The writers that have made a step.
	leftOut  map[journal.File]bool // The files of saves that failed, and whether each was removed.
}

func newObserver(c judge.Config, stored func(name string) (manifest.Entry, bool)) *observer {
	writes := journal.New(stored)
	return &observer{
		config: c, journal: writes, sides: sidefile.New(c, writes), judge: judge.New(c, writes),
		stepping: map[string]bool{}, leftOut: map[journal.File]bool{},
	}
}

// noteChanges takes changes that a writer reported when its own clock showed clock.
// It reports whether any of them may belong to a save.
func (o *observer) noteChanges(now time.Time, writer string, clock int64, changes []checkpoint.Change) (matters bool) {
	const maxAge = 500 * time.Millisecond // In case the host's clock has jumped.
	for i := range changes {
		c := &changes[i]
		file := journal.File{Writer: writer, Name: c.Name}
		if c.TouchOnly() || c.Kind == manifest.Regular && o.sides.Note(file, c) {
			continue
		}
		matters = true
		if c.Kind != manifest.Moved { // Each file that has moved is a change too.
			age := min(max(time.Duration(clock-c.Changed), 0), maxAge)
			o.journal.Add(writer, c, now.Add(-age))
			delete(o.leftOut, file)
		}
	}
	return matters
}

// noteSteps dates a writer's changes by its steps.
func (o *observer) noteSteps(writer string, steps checkpoint.Steps) {
	if len(steps.Recent) > 0 {
		o.noteFirstStep(writer, steps.Recent[0].Time)
		o.journal.Date(writer, steps)
	}
}

// noteFirstStep does nothing if a writer has made a step before. clock is that writer's, or 0 if it is not known.
func (o *observer) noteFirstStep(writer string, clock int64) {
	if o.stepping[writer] {
		return
	}
	o.stepping[writer] = true
	if !o.journal.HasSteps { // What the judge took for saves was the trainer's setting up.
		reported := o.judge.Reported
		o.judge = judge.New(o.config, o.journal)
		o.judge.Reported = reported
	}
	o.sides.NoteFirstStep(writer, clock)
	o.journal.NoteFirstStep(writer, clock)
}

// verdict asks the judge. If a save has failed, it leaves that out of later points.
func (o *observer) verdict(now time.Time) judge.Verdict {
	held := o.sides.FindHeld(now)
	v := o.judge.Judge(now)
	v.Due = moment.Earliest(v.Due, held)
	if v.Failed != "" {
		o.giveUp(now)
	}
	return v
}

// giveUp leaves the save that has failed out of later points.
func (o *observer) giveUp(now time.Time) {
	c := o.judge.InHand(now)
	isLast := checkpoint.SetOf(c.Writes)
	lastFailed := isLast[o.journal.Find((*journal.Write).IsCut)]
	touchesOld := slices.ContainsFunc(c.Writes, func(w *journal.Write) bool { return !w.New })
	isSpoilt := func(w *journal.Write) bool {
		switch {
		case !lastFailed: // Nothing tells the earlier saves from the one among them that failed.
			return !isLast[w]
		case c.Gap > 0 && !w.IsCut() && w.Began.Sub(c.Ended) > c.Gap/2: // The next save may begin with a tiny file.
			return false
		}
		return isLast[w] || touchesOld
	}
	for _, w := range o.journal.Unsaved {
		if isSpoilt(w) && !w.Replaced {
			o.leftOut[w.File()] = w.Removed
		}
	}
	o.judge.LearnFailed(c)
	o.journal.Drop(isSpoilt)
}

// finish takes the changes so far for finished. now is zero once the commands have ended.
func (o *observer) finish(now time.Time, evidence manifest.Evidence) Save {
	c := o.judge.InHand(now)
	save := o.describe(c, evidence)
	if save.Ended != 0 { // What a failed save has pruned may go now.
		maps.DeleteFunc(o.leftOut, func(_ journal.File, removed bool) bool { return removed })
	}
	o.judge.Learn(c)
	o.journal.Finish()
	return save
}

// past gives the latest saves, for the next attempt's judge.
func (o *observer) past() []manifest.Save {
	past := slices.Clone(o.judge.Known)
	for i := range past {
		past[i].Ended = time.Time{}
		if i < len(past)-1 { // The last save has all the pauses that still count.
			past[i].Pauses = nil
		}
	}
	return past
}
