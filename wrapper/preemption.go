package wrapper

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"muster/internal/preempt"
	"muster/internal/record"
	"muster/reservation"
)

// watchPreemption passes this machine's notices on to the server.
func (e *executor) watchPreemption() (stop func()) {
	return spawn(func(ctx context.Context) {
		preempt.Watch(ctx, e.Preempt, e.PreemptEndpoint, e.Log, func(n preempt.Notice) {
			e.server.Send(reservation.Report{Notice: &reservation.Notice{
				Source: n.Source, Detail: n.Detail, Left: time.Until(n.Deadline), Withdrawn: n.Withdrawn,
			}})
		})
	})
}

// relayNotices keeps MUSTER_PREEMPT_FILE true to what the server says of any
// member. Once stop has returned, every notice received before it is posted.
func (t *attempt) relayNotices() (stop func()) {
	return spawn(func(ctx context.Context) {
		for ctx.Err() == nil || len(t.notices) > 0 {
			select {
			case <-ctx.Done():
			case n := <-t.notices:
				t.e.server.Send(reservation.Report{Upload: t.files.LongestUpload()})
				if err := t.postNotice(n); err != nil {
					t.log.Warnf("cannot tell the command of the preemption: %v", err)
				}
			}
		}
	})
}

func (t *attempt) postNotice(n reservation.Notice) error {
	name := t.preemptFile()
	if n.Withdrawn {
		if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	deadline := time.Now().Add(n.Left).Round(time.Second).UTC()
	content := record.Encode(map[string]any{"source": n.Source, "deadline": deadline, "task": n.Task, "detail": n.Detail})
	if err := os.WriteFile(name+".new", content, 0o666); err != nil {
		return err
	}
	t.log.Infof("%s will be preempted by %s (notice from %s)", n.Task, deadline.Format(time.RFC3339), n.Source)
	return os.Rename(name+".new", name)
}
