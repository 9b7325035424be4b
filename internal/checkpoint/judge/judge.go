// Package judge decides whether the writes in a journal are a finished save. It goes by evidence: open files, file
// formats, training steps, markers, sizes and quiet. It has no sockets, disks or clock.
//
// The judge asks only whether the trainer is between two saves now. candidate.go sums up the unsaved writes,
// usual.go compares them with the earlier saves, and table.go says how long they must then be left alone.
package judge

import (
	"time"

	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// Config describes a Judge.
type Config struct {
	Interval time.Duration   // The short quiet.
	Markers  []string        // The globs of --save-marker.
	Past     []manifest.Save // The latest saves of earlier attempts.
	Alone    bool            // There is only one executor, so nobody else can have a part to add.
}

// A Judge follows the writers whose files must be of one moment.
type Judge struct {
	Reported manifest.Reported // The last save that Trainer or Lightning has seen to its end.
	Known    []manifest.Save   // The latest saves, as they appeared when the last was finished.

	config  Config
	journal *journal.Journal
	relay   journal.Relay // Up to the last finished save.
	ended   time.Time     // When the last save of this attempt ended, even if it failed.
}

// New gives a judge that has learnt nothing from the journal yet.
func New(c Config, writes *journal.Journal) *Judge {
	return &Judge{config: c, journal: writes, Known: c.Past}
}

// A Verdict is what the changes since the last finished save are so far.
type Verdict struct {
	Finished bool
	Evidence manifest.Evidence
	Due      time.Time // When to judge again though nothing has changed. Zero for never.
	Why      string    // Why the changes may be no finished save.
	Failed   string    // A file that is cut short. The save that left it is over, and must be given up.
}

// Judge gives the verdict.
func (j *Judge) Judge(now time.Time) Verdict {
	if w := j.journal.Find(func(w *journal.Write) bool { return w.Open }); w != nil {
		return Verdict{Why: w.Name + " is open for writing"}
	}
	if len(j.journal.Unsaved) == 0 {
		return Verdict{}
	}
	c := j.InHand(now)
	if until := j.journal.SavingUntil(c.Scale); until.After(now) {
		return Verdict{Due: until, Why: "a thread is still saving"}
	}
	row := j.lookUp(now, c)
	if row.wait == never {
		return Verdict{Why: row.why}
	}
	if due := j.dueTime(row, c); due.After(now) {
		return Verdict{Due: moment.Earliest(due, row.until), Why: "the files never stop changing"}
	}
	if cut := j.journal.Find((*journal.Write).IsCut); cut != nil {
		return Verdict{Failed: cut.Name, Due: now}
	}
	return Verdict{Finished: true, Evidence: row.evidence}
}
