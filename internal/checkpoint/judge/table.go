package judge

import (
	"slices"
	"time"

	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// The long quiet lies between the first two, unless saves come more often.
const (
	MinLongQuiet = 30 * time.Second
	MaxLongQuiet = 10 * time.Minute
	maxDoubt     = time.Minute // A file that has shrunk holds up the saves after it for no longer.
)

// A wait is how long nothing must change before some changes count as a finished save.
type wait int

const (
	atOnce wait = iota
	shortQuiet
	longQuiet
	fullQuiet // The long quiet, however often saves come.
	overdue   // The long quiet, once the changes have waited for ten minutes.
	never
)

// A row is the one of the table that applies.
type row struct {
	wait     wait
	evidence manifest.Evidence
	why      string    // Why the changes may be no finished save.
	until    time.Time // When the row stops applying, or zero.
}

func waitFor(quiet wait, why string) row { return row{wait: quiet, evidence: manifest.Quiet, why: why} }

// lookUp is the table, below the row for open files. The first case that applies wins.
// docs/checkpoints.md has a short form of it for users: keep the two in step.
func (j *Judge) lookUp(now time.Time, c *Candidate) row {
	isFirst := c.hasFiles && c.isFirst()
	hasUsersMarker := len(j.config.Markers) > 0
	soon := atOnce
	if isFirst && (!hasUsersMarker || !j.config.Alone) {
		soon = shortQuiet
	}
	cut := j.journal.Find((*journal.Write).IsCut)
	stepped := c.StepsTell && !j.journal.Has((*journal.Write).AwaitsStep)
	lacksMarker := !hasUsersMarker && c.lacksMarker()
	shrunk := j.journal.FindShrunk(c.Usual)

	switch {
	case cut != nil && (stepped || !slices.Contains(c.Writes, cut)):
		return row{wait: atOnce}
	case cut != nil:
		return row{wait: longQuiet}
	case c.hasFiles && hasUsersMarker && !c.isMarked:
		return row{wait: never, why: "no file that matches --save-marker has been written"}
	case shrunk != nil && now.Sub(shrunk.At) < maxDoubt:
		why := shrunk.Name + " was overwritten with much less than before"
		return row{wait: fullQuiet, evidence: manifest.Quiet, why: why, until: shrunk.At.Add(maxDoubt)}
	case c.Minor && j.journal.Has(j.removesLastSave):
		return waitFor(overdue, "the last save was removed, and no other was written")
	case stepped && (!lacksMarker || !slices.ContainsFunc(c.Writes, c.IsMain)):
		return row{wait: soon, evidence: manifest.Step, why: "a first save may go on in the background"}
	case lacksMarker && stepped:
		return row{wait: longQuiet, evidence: manifest.Step, why: "the save did not end with " + c.Usual.Marker}
	case lacksMarker:
		return waitFor(overdue, "the save did not end with "+c.Usual.Marker)
	case c.isVouchedFor(hasUsersMarker) && (c.Markers >= c.Usual.Markers || hasUsersMarker && j.config.Alone):
		return row{wait: soon, evidence: manifest.Marker}
	case c.absentWriter() != "":
		return waitFor(fullQuiet, c.absentWriter()+" had not saved its part")
	case j.isLike(c), isFirst && !c.HadSteps && !c.uneven && !c.goesOnAfterMarker(), c.EndsWith(j.Reported):
		return waitFor(shortQuiet, "a kill or a full disk may have left files half written")
	case isFirst && c.HadSteps:
		return waitFor(longQuiet, "no step had followed the first save")
	case isFirst:
		return waitFor(longQuiet, "the first save may not have been finished")
	}
	return waitFor(longQuiet, "the save was not like the last, and may not have been finished")
}

// removesLastSave reports whether a write makes room for the next save, so that there is none for now.
func (j *Judge) removesLastSave(w *journal.Write) bool {
	return w.Removed && len(j.Known) > 0 && j.Known[len(j.Known)-1].Wrote(w.Name)
}

func (j *Judge) dueTime(row row, c *Candidate) time.Time {
	short := j.config.Interval
	full := max(min(10*c.Usual.Took, MaxLongQuiet), MinLongQuiet, 6*short)
	long := full
	if c.Gap > 0 && !c.StepsTell {
		short = min(short, c.Gap*3/5)
		long = min(full, c.Gap*3/5)
		if !c.Minor && journal.IsMuchLess(c.Bytes(), c.Usual.Bytes()) { // More may be to come.
			long = min(full, max(c.Gap, c.Cycle)*4/5)
		}
	}
	last := j.journal.LastChange()
	atLast := moment.Later(j.journal.Unsaved[0].Began.Add(MaxLongQuiet), last.Add(long))
	switch {
	case row.wait == atOnce && c.Minor: // Minor changes are stored once an interval.
		return j.journal.Finished.Add(short)
	case row.wait == atOnce:
		return last
	case row.wait == overdue:
		return atLast
	case row.wait == fullQuiet: // If that is how this trainer saves now, it must not go without points for ever.
		return moment.Earliest(last.Add(full), atLast)
	case c.Minor:
		return last.Add(long)
	case row.evidence == manifest.Step: // Later saves do not put the first one off.
		first := moment.Earliest(c.Ended, c.FindSteps(j.journal.Trained(), 0).First)
		if row.wait == longQuiet {
			return first.Add(long)
		}
		return first.Add(short)
	case row.wait == shortQuiet:
		return moment.Earliest(last.Add(short), c.Ended.Add(long))
	}
	return c.Ended.Add(long) // A stream of new tiny files, such as samples, must not hold a save up for ever.
}
