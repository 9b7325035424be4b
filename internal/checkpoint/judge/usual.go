package judge

import (
	"slices"

	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// Learn takes a candidate that is finished. It keeps the last four saves. Smaller outputs
// between them, such as an evaluation's, do not push those out.
func (j *Judge) Learn(c *Candidate) {
	if n := len(j.Known); n > 0 && j.mayBeTail(c) {
		j.Known = slices.Clone(j.Known)
		j.Known[n-1].MayBePart = true
	}
	if c.Minor {
		return
	}
	j.relay = c.relay
	kept := []manifest.Save{c.Save}
	for _, earlier := range slices.Backward(j.Known) {
		isSmaller := func(later manifest.Save) bool { return 3*later.Bytes() < earlier.Bytes() }
		if len(slices.DeleteFunc(slices.Clone(kept), isSmaller)) < 4 {
			kept = slices.Insert(kept, 0, earlier)
		}
	}
	j.Known = kept
	j.ended = moment.Later(j.ended, c.Ended)
}

// mayBeTail reports whether the writes begin with a tiny file that came so soon that it may have ended the last save.
func (j *Judge) mayBeTail(c *Candidate) bool {
	if c.StepsTell || !c.hasFiles || c.WasLarge(c.Writes[0]) {
		return false
	}
	delay := c.Writes[0].Began.Sub(j.ended)
	return delay < MinLongQuiet && (c.Minor || delay < c.span.Began.Sub(j.ended)/2)
}

// LearnFailed takes a candidate that holds a failed save. If it is the first, nothing else shows how often saves come.
func (j *Judge) LearnFailed(c *Candidate) {
	if c.Gap > 0 && Usual(j.Known, c.Bytes()).Bytes() == 0 {
		c.MayBePart = true
		j.Learn(c)
	}
	j.ended = c.Ended
}

// Usual gives the latest of the largest saves. It is zero if a new save of some bytes dwarfs them all.
func Usual(past []manifest.Save, bytes int64) (found manifest.Save) {
	for _, save := range past {
		if !journal.IsMuchLess(save.Bytes(), found.Bytes()) && !manifest.IsMinorBeside(save.Bytes(), bytes) {
			found = save
		}
	}
	return found
}

// typical gives the largest size that two saves have reached. One giant output thus makes no later save minor,
// unless that is small enough for a note.
func typical(past []manifest.Save) int64 {
	var largest, second int64
	for _, save := range past {
		second = max(second, min(save.Bytes(), largest))
		largest = max(largest, save.Bytes())
	}
	return max(second, min(largest, 10*journal.SmallFile))
}

// compare finds the usual save: the one that began with the same file, if there is any such.
func (j *Judge) compare(c *Candidate) {
	kin := slices.DeleteFunc(slices.Clone(j.Known), func(s manifest.Save) bool { return !c.startsWithFileOf(s) })
	c.needsNoMarker = c.turns() > 2 || slices.ContainsFunc(kin, func(s manifest.Save) bool {
		return s.Markers == 0 && !journal.IsMuchLess(c.Bytes(), s.Bytes()) && !journal.IsMuchLess(s.Bytes(), c.Bytes())
	})
	c.Usual = Usual(kin, 0)
	c.Usual.MayBePart = c.Usual.MayBePart || len(kin) > 0 && c.dwarfs(c.Usual)
	if len(kin) == 0 {
		kin = j.Known
		c.Usual = Usual(kin, c.Bytes())
	}
	c.Minor = !c.hasFiles || manifest.IsMinorBeside(c.Bytes(), typical(kin))
	c.Cycle = c.Usual.Cycle
	if c.isFirst() || c.first == nil || j.ended.IsZero() {
		return
	}
	c.Lead = c.span.First.Sub(j.ended)
	if ended := kin[len(kin)-1].Ended; !ended.IsZero() {
		c.Cycle = c.span.First.Sub(ended)
	}
}

func (c *Candidate) startsWithFileOf(s manifest.Save) bool {
	return c.first != nil && s.Wrote(c.first.Name)
}

// findGap takes the longest recent pause for the time between saves, once the pauses cannot all lie within one.
func (j *Judge) findGap(c *Candidate) {
	// No one save writes all its files three times over, so the pauses among those show the gap by themselves.
	repeats := c.turns() > 2 && !journal.IsMuchLess(c.first.Before, c.first.Size)
	followsSave := !c.isFirst() && !j.ended.IsZero()
	c.Pauses = c.Pauses.With(c.span.Pauses...)
	if !c.isFirst() && !repeats {
		c.Pauses = j.Known[len(j.Known)-1].Pauses.With(c.SpanOf(c.Writes, j.ended).Pauses...)
	}
	longest := c.Pauses.Longest()
	if repeats || c.Pauses.AreSeveral(j.config.Interval) || followsSave && longest >= j.config.Interval {
		c.Gap = longest
	}
}

// isUsualWhole is false if a save has lately come much sooner than saves do, and so was the rest of the one before.
func (j *Judge) isUsualWhole(c *Candidate) bool {
	tooSoon := MinLongQuiet
	if !j.ended.IsZero() { // Otherwise all that is known may be of a first save.
		tooSoon = min(tooSoon, c.Pauses.Longest()/2)
	}
	for _, save := range slices.Backward(j.Known) {
		if c.StepsTell || c.startsWithFileOf(save) {
			break
		}
		if save.Lead > 0 && save.Lead < tooSoon && !c.dwarfs(save) {
			return false
		}
	}
	return !c.isFirst() && !c.Usual.MayBePart && !j.mayBeTail(c)
}

// isLike reports whether the writes are one save such as the usual one, or the same files written several times over.
func (j *Judge) isLike(c *Candidate) bool {
	for name, rewrote := range c.Usual.Rewrote {
		if rewrote && !slices.ContainsFunc(c.Writes, func(w *journal.Write) bool { return w.Name == name }) {
			return false
		}
	}
	return j.isUsualWhole(c) && !c.uneven && c.hasUsualParts(nil)
}

// hasUsualParts reports whether each writer has written as much as usual, and has ended with like tiny files.
// A marker, if there is one, vouches for its own writer.
func (c *Candidate) hasUsualParts(marker *journal.Write) bool {
	const slack = 16 // The bytes by which even a tiny save may vary.
	for writer, was := range c.Usual.Parts {
		is := c.Parts[writer]
		main := was.Bytes - was.TailBytes
		hasMain := is.Files == was.Files && is.Bytes >= max(main-main/100-slack, min(main, 1))
		hasTail := is.Tail == was.Tail && is.TailBytes <= 2*was.TailBytes && was.TailBytes <= 2*is.TailBytes
		if (marker == nil || marker.Writer != writer) && (!hasMain || !hasTail) {
			return false
		}
	}
	return true
}

// absentWriter names a writer that usually saves with those of this save, and has not done so now.
func (c *Candidate) absentWriter() (absent string) {
	joins := slices.ContainsFunc(c.Writes, func(w *journal.Write) bool { return c.Usual.Parts[w.Writer].Files > 0 })
	for writer, was := range c.Usual.Parts {
		if _, wrote := c.Parts[writer]; !wrote && was.Files > 0 && joins && !c.Minor {
			absent = max(absent, writer)
		}
	}
	return absent
}
