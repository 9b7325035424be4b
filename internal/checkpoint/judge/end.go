package judge

import (
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/manifest"
)

// JudgeEnd judges the changes that are left when every writer has ended. ends is by writer.
// It gives the evidence that they are a finished save, or else why they may not be.
func (j *Judge) JudgeEnd(now time.Time, ends map[string]checkpoint.Ending) (_ manifest.Evidence, why string) {
	c := j.InHand(time.Time{})
	worst := checkpoint.Orderly
	for writer, end := range ends {
		worst = checkpoint.Worse(worst, end.Exit)
		_, usuallyWrites := c.Usual.Parts[writer]
		wrote := func(w *journal.Write) bool { return w.Writer == writer }
		// With no earlier save to go by, any writer may have had a part to add.
		if end.Exit == checkpoint.Lost && (usuallyWrites || c.isFirst() || j.journal.Has(wrote)) {
			return "", writer + " was lost"
		}
	}
	if worst == checkpoint.Orderly {
		return manifest.Exit, ""
	}
	if j.journal.SavingUntil(c.Scale).After(j.journal.LastChange()) {
		return "", "a thread was still saving"
	}
	if c.absentWriter() == "" {
		j.journal.NoteLastSteps(now, ends)
	}
	if w := j.journal.Find(func(w *journal.Write) bool { return j.isUnfinished(c, w, ends[w.Writer].Exit) }); w != nil {
		return "", w.Name + " was being written"
	}
	mayBeCutByKill := func(w *journal.Write) bool { return ends[w.Writer].Exit == checkpoint.Killed && w.MayBeCut() }
	outlastsKill := j.isLike(c) && (c.EndsWith(j.Reported) || !j.journal.Has(mayBeCutByKill))
	row := j.lookUp(now, c)
	switch {
	case row.wait == atOnce, row.evidence == manifest.Marker:
		return row.evidence, ""
	case row.wait == shortQuiet && (!worst.IsDeath() || outlastsKill),
		row.wait == longQuiet && worst.IsWilling() && j.answersSignal(c, ends):
		return manifest.Exit, ""
	}
	return "", row.why
}

// answersSignal reports whether a save began after a stop's signal. It may have come so soon after another
// that the two are in hand together. Then the writes after the signal must be like the usual save.
func (j *Judge) answersSignal(c *Candidate, ends map[string]checkpoint.Ending) bool {
	isEarlier := func(w *journal.Write) bool {
		end := ends[w.Writer]
		return end.Exit == checkpoint.Yielded && (end.Signalled == 0 || w.First.Changed < end.Signalled)
	}
	mayBePartOfIt := func(w *journal.Write) bool {
		return isEarlier(w) && (w.AwaitsStep() || !c.StepsTell) && (c.BreaksQuiet(w) || c.Minor)
	}
	if !j.journal.Has(mayBePartOfIt) {
		return true
	}
	answer := j.sumUp(slices.DeleteFunc(slices.Clone(c.Writes), isEarlier))
	answer.Pauses = c.Pauses
	return answer.hasFiles && j.isLike(answer)
}

// isUnfinished reports whether a file is cut short, or was open when its command ended, or is likely to have been.
func (j *Judge) isUnfinished(c *Candidate, w *journal.Write, exit checkpoint.Exit) bool {
	switch {
	case w.IsCut():
		return true
	case exit == checkpoint.Orderly || !w.MayBeCut() || !w.AwaitsStep():
		return false
	case w.Open: // After a signal, the command may have gone on to finish it.
		return !exit.IsWilling() || !j.isLike(c)
	case w == c.marker && w.Size == 0:
		return checkpoint.NeedsContent(w.Name) && (c.Usual.Marker == "" || c.Usual.MarkerSize > 0)
	}
	// A writer that is killed leaves a whole number of its buffers.
	looksCut := w.First.Open || w.Size%journal.TinyFile == 0 || w.Size < c.Usual.MarkerSize/2
	return w == c.marker && exit == checkpoint.Killed && looksCut
}

// StandsAlone reports whether the changes come back although they are no finished save. That
// takes new, closed files that are tiny and that lie in no new directory.
func (j *Judge) StandsAlone(ends map[string]checkpoint.Ending) bool {
	c := j.InHand(time.Time{})
	return (c.Minor || c.isFirst() || j.isLike(c)) && !j.journal.Has(func(w *journal.Write) bool {
		if !w.HasData() {
			return w.Removed && !w.New
		}
		wasOpen := w.Open || ends[w.Writer].Exit.IsDeath() && w.First.Open || w.IsCut()
		return !w.New || j.journal.IsInNewDirectory(w.File()) || w.Size >= journal.TinyFile || wasOpen
	})
}
