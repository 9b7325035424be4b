package wrapper

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"muster/reservation"
)

// watchProgress tells the server when the command has written no output and
// changed no file for the job's quiet time, and when it does so again. Busy
// processors do not count: a stuck collective spins.
func (t *attempt) watchProgress(out *output) (stop func()) {
	return spawn(func(ctx context.Context) {
		if t.Quiet <= 0 {
			return
		}
		ticker := time.NewTicker(t.QuietPoll())
		defer ticker.Stop()
		var (
			quiet            bool
			seen             int64
			scanned, changed time.Time
		)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			// Files are scanned only while there is no output, and seldom until it matters.
			silent := time.Since(*out.last.Load())
			overdue := min(silent, time.Since(changed)) >= t.Quiet
			if overdue || min(silent, time.Since(scanned)) >= t.Quiet/10 {
				scanned = time.Now()
				if now := t.fingerprint(ctx); now != seen {
					seen, changed, overdue = now, time.Now(), false
				}
			}
			if overdue && !quiet {
				t.e.server.Send(reservation.Report{Quiet: &reservation.Quiet{Silent: time.Since(*out.last.Load())}})
			} else if quiet && !overdue {
				t.e.server.Send(reservation.Report{Active: true})
			}
			quiet = overdue
		}
	})
}

// fingerprint changes when any of the command's files does. It compares no
// clocks, since a network file system has its own.
func (t *attempt) fingerprint(ctx context.Context) int64 {
	sum := t.logfile.theirs()
	for _, root := range []string{t.files.Dir(), t.scratch} {
		_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				if info, err := entry.Info(); err == nil {
					sum += 1 + info.Size() + info.ModTime().UnixNano()
				}
			}
			return ctx.Err() // A file that vanishes meanwhile is only one more change.
		})
	}
	return sum
}
