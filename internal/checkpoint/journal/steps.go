package journal

import (
	"slices"
	"time"

	"muster/internal/checkpoint"
)

// NoteFirstStep shows that all which a writer wrote before a time, by its own clock, was setting up and no save.
func (j *Journal) NoteFirstStep(writer string, clock int64) {
	j.HasSteps = true
	for _, w := range j.Unsaved {
		w.isEarly = w.isEarly || w.Writer == writer && w.First.Changed < clock
	}
}

// Trained gives the unsaved writes, without those of the trainer's setting up.
func (j *Journal) Trained() []*Write {
	return slices.DeleteFunc(slices.Clone(j.Unsaved), func(w *Write) bool { return w.isEarly })
}

// Date gives a writer's writes the steps at which they began. The list must have a step.
func (j *Journal) Date(writer string, steps checkpoint.Steps) {
	for _, w := range j.Unsaved {
		if w.Writer == writer && !w.isDated {
			w.date(steps)
		}
	}
}

// WantsStep reports whether a step of every rank after the last change would be news.
func (j *Journal) WantsStep() bool {
	return j.HasSteps && j.Has((*Write).AwaitsStep) && !j.Has(func(w *Write) bool { return w.Open && w.SpansStep })
}

// Stepped says that every rank has made a step since a time, and that their changes up to that step are noted.
func (j *Journal) Stepped(now, since time.Time) {
	savingUntil := j.Threads.savingUntil()
	for _, w := range j.Unsaved {
		if w.AwaitsStep() && !w.Open && !w.At.After(since) {
			w.Followed = now
		}
		isUnderWay := w.Open || savingUntil(w).After(now)
		w.SpansStep = w.SpansStep || isUnderWay && !w.Began.After(since)
	}
}

// NoteLastSteps finds the writes that a step of their own writer followed. Both times are by that writer's clock.
func (j *Journal) NoteLastSteps(now time.Time, ends map[string]checkpoint.Ending) {
	for _, w := range j.Unsaved {
		if w.AwaitsStep() && !w.Open && w.Changed != 0 && w.Changed < ends[w.Writer].Steps.Slowest {
			w.Followed = now
		}
	}
}
