package judge

import (
	"cmp"
	"math"
	"path"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/journal"
	"muster/internal/checkpoint/manifest"
)

// maxNames bounds the names that are remembered of one save.
const maxNames = 64

// A Candidate is what the unsaved writes would be as a save. They may be part of one, or several.
type Candidate struct {
	manifest.Save
	journal.Scale
	Writes []*journal.Write
	Usual  manifest.Save // The save to compare it with. It is zero for a first save.
	Gap    time.Duration // The time between saves, or 0 while all pauses may lie within a first save.
	Minor  bool          // It is too small for a save.
	// StepsTell is false for a trainer that has no steps, or has lately been seen to save in the background.
	StepsTell bool

	markers  []*journal.Write
	marker   *journal.Write // The marker that ends it, or nil.
	isMarked bool           // Only tiny files have followed the last marker.
	first    *journal.Write // Its first large file, or nil.
	hasFiles bool
	uneven   bool // Some large files have been written more often than others.
	span     journal.Span
	relay    journal.Relay
	// needsNoMarker says that the trainer also saves these files without one. It may mark only its best saves.
	needsNoMarker bool
}

// InHand sums up the unsaved writes. Where steps or a pause show them to be several saves, it gives the last.
// now is zero once the commands have ended, since quiet then stops counting.
func (j *Judge) InHand(now time.Time) *Candidate {
	all := j.sumUp(j.journal.Trained())
	j.findGap(all)
	j.findBackground(all, now)
	lastSave := func(writes []*journal.Write) (pause time.Duration, since int) {
		if all.StepsTell {
			return 0, all.FindSteps(writes, 0).Since
		}
		return all.FindPause(writes, cmp.Or(all.Gap/2, math.MaxInt64))
	}
	pause, since := lastSave(all.Writes)
	if since == 0 {
		return all
	}
	c := j.sumUp(all.Writes[since:])
	c.Lead = pause
	c.Cycle = pause
	c.Pauses = all.Pauses
	c.Gap = all.Gap
	c.Background = all.Background
	c.StepsTell = all.StepsTell
	c.relay = all.relay
	c.Usual.MayBePart = c.Usual.MayBePart || all.Usual.MayBePart
	if c.isFirst() {
		_, previous := lastSave(all.Writes[:since])
		c.Usual = j.sumUp(all.Writes[previous:since]).Save
	}
	return c
}

// findBackground looks for steps between the files of one save, until the trainer has been seen to stand still for one.
// Steps lie between quick saves too. But those come in no groups, and soon rewrite every file or go on for an interval.
// If a slow save has passed for such saves, the start of the next one shows that.
func (j *Judge) findBackground(c *Candidate, now time.Time) {
	wasSeen := slices.ContainsFunc(j.Known, func(s manifest.Save) bool { return s.Background && !c.dwarfs(s) })
	steps := c.FindSteps(c.Writes, j.relay.Step)
	mayBeParts := steps.Closest > 0 && (wasSeen || c.isFirst())
	isGroup := 2*steps.Nearest < steps.Widest
	if j.relay.Step == 0 { // No earlier save of this attempt shows how many steps lie between two.
		isGroup = isGroup || wasSeen || steps.Closest < now.Sub(c.Ended)/2
	}
	c.Background = c.Background || mayBeParts && isGroup
	var wasOneSave bool
	if c.relay, wasOneSave = j.relay.With(c.Writes, MinLongQuiet); wasOneSave {
		c.Background = true
		c.Usual.MayBePart = c.Usual.MayBePart || !wasSeen
	}
	areSeveral := steps.Count > 1 && c.Ended.Sub(steps.First) >= j.config.Interval || c.turns() > 1
	c.StepsTell = c.HadSteps && !wasSeen && !c.Background && (!mayBeParts || areSeveral)
}

func (j *Judge) sumUp(writes []*journal.Write) *Candidate {
	c := &Candidate{Writes: writes, Scale: journal.Scale(min(typical(j.Known), journal.SmallFile)).With(writes)}
	c.Save = manifest.Save{Parts: map[string]manifest.Part{}, Rewrote: map[string]bool{}, HadSteps: j.journal.HasSteps}
	for _, w := range writes {
		if w.StandsAt(writes[len(writes)-1]) && !w.Removed {
			c.add(w, checkpoint.IsMarker(j.config.Markers, w.Name))
		}
	}
	c.span = c.SpanOf(writes, time.Time{})
	c.Ended = c.span.Ended
	c.Took = c.Ended.Sub(cmp.Or(c.span.Began, c.Ended))
	j.compare(c)
	return c
}

func (c *Candidate) add(w *journal.Write, isMarker bool) {
	part := c.Parts[w.Writer]
	part.Bytes += w.Size
	switch {
	case c.IsLarge(w): // The tail begins afresh.
		part = manifest.Part{Files: part.Files + 1, Bytes: part.Bytes}
		c.first = cmp.Or(c.first, w)
		c.uneven = c.uneven || w.Turns() != c.first.Turns()
		c.Background = c.Background || w.SpansStep
		c.Formatted = c.Formatted || w.Format.IsSave()
		c.Overwrote = c.Overwrote || !w.New && !w.Renamed
		if len(c.Rewrote) < maxNames {
			c.Rewrote[w.Name] = !w.New
		}
	case w.HasData():
		part.Tail++
		part.TailBytes += w.Size
	}
	c.Parts[w.Writer] = part
	c.MayBePart = c.MayBePart || w.HasShrunk()
	c.hasFiles = c.hasFiles || w.HasData()
	if isMarker && w.HasData() {
		c.markers = append(c.markers, w)
		c.Markers++
		c.marker = w
		c.Marker = path.Base(w.Name)
		c.MarkerSize = w.Size
		c.isMarked = true
	} else if c.isMarked && c.GoesOnFrom(c.markers[len(c.markers)-1], w) {
		c.marker = nil
		c.Marker = ""
		c.isMarked = !c.IsMain(w)
	}
}

func (c *Candidate) isFirst() bool               { return len(c.Usual.Parts) == 0 }
func (c *Candidate) goesOnAfterMarker() bool     { return len(c.markers) > 0 && !c.isMarked }
func (c *Candidate) dwarfs(s manifest.Save) bool { return manifest.IsMinorBeside(s.Bytes(), c.Bytes()) }

// turns is how often every large file has been written. It is 0 if there is none, or if they differ in that.
func (c *Candidate) turns() int {
	if c.first == nil || c.uneven {
		return 0
	}
	return c.first.Turns()
}

// lacksMarker reports whether the known marker that ended the usual save is missing.
func (c *Candidate) lacksMarker() bool {
	isUsual := func(m *journal.Write) bool { return path.Base(m.Name) == c.Usual.Marker }
	return c.hasFiles && !c.needsNoMarker && c.Usual.Marker != "" && !slices.ContainsFunc(c.markers, isUsual)
}

// isVouchedFor reports whether a marker ends the writes, and the other writers have done their usual parts.
// Known markers cover only their own directories, and the last must be the one that ended the usual save.
func (c *Candidate) isVouchedFor(isUsersMarker bool) bool {
	isUsual := c.isFirst() || c.Usual.Marker == c.Marker
	return c.marker != nil && c.hasUsualParts(c.marker) &&
		(isUsersMarker || isUsual && c.LieBeside(c.Writes, c.markers))
}

// EndsWith reports whether the writes end with a save that Trainer or Lightning has reported.
func (c *Candidate) EndsWith(save manifest.Reported) bool {
	i := slices.IndexFunc(c.Writes, func(w *journal.Write) bool { return w.Name == save.Last && w.Time == save.Time })
	isOutside := func(w *journal.Write) bool { return c.IsMain(w) && !manifest.Within(w.Name, save.Name) }
	return i >= 0 && !c.Writes[i].Replaced && !slices.ContainsFunc(c.Writes[i:], isOutside)
}
