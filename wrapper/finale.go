package wrapper

import (
	"context"
	"time"

	"muster/internal/console"
	"muster/reservation"
	"muster/tensorboard"
)

// awaitFinale stops the evaluator, or the TensorBoard task, some time after it
// has the last of the others' files.
func (t *attempt) awaitFinale() (cancel func()) {
	return spawn(func(ctx context.Context) {
		select {
		case <-t.finale:
		case <-ctx.Done():
			return
		}
		if err := t.files.Pull(ctx); err != nil && ctx.Err() == nil {
			t.log.Warnf("could not fetch the last files: %v", err)
		}
		wait, pointless := t.lingering()
		t.log.Infof("training has finished; %s has up to %s more", t.Task, console.Duration(wait))
		select {
		case <-time.After(wait):
		case <-pointless:
		case <-ctx.Done():
			return
		}
		t.halt.begin(stop{Stop: reservation.Stop{Why: "training has finished", Grace: min(t.Grace, t.e.MaxGrace)}})
	})
}

// lingering says how long this task goes on after training, and what cuts that short.
func (t *attempt) lingering() (wait time.Duration, pointless <-chan struct{}) {
	if t.Task.Role != reservation.TensorBoard {
		return t.EvaluatorWait, nil
	}
	wait, err := tensorboard.Linger(t.e.Env)
	if err != nil {
		t.log.Warn(err)
	}
	return wait, t.e.workspace.noBoard
}
