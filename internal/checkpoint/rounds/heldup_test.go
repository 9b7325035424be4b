package rounds

import (
	"fmt"
	"testing"
	"time"

	"muster/internal/checkpoint"
)

func TestOnlyASaveWithNoStepBesideItHoldsUpTraining(t *testing.T) {
	const took = 3 * time.Second
	for inBackground, want := range map[bool]time.Duration{false: took, true: 0} {
		tr := newTrainer()
		for n := range 3 {
			name := fmt.Sprint("model-", n)
			tr.note(name, 1e6, checkpoint.Cut, true)
			if inBackground {
				tr.train(took)
			} else {
				tr.now = tr.now.Add(took)
			}
			tr.save(name, 1e9, checkpoint.Whole)
			tr.train(time.Minute)
		}
		if len(tr.saves) != 3 {
			t.Fatalf("%d saves are finished", len(tr.saves))
		}
		for _, save := range tr.saves {
			if save.HeldUp != want {
				t.Errorf("in the background: %v; it held training up for %v", inBackground, save.HeldUp)
			}
		}
	}
}
