// Package journal records what a gang has lately written, and when it made steps. It decides nothing:
// sidefile takes the logs and notes out of it, and judge finds the saves in the rest.
package journal

import (
	"maps"
	"path"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/moment"
)

// maxSaved is how many files of a finished save are remembered, since the newest point may not have them yet.
const maxSaved = 500

// A Journal has the writes that no finished save has.
type Journal struct {
	Unsaved  []*Write  // In the order of their beginning.
	Finished time.Time // When the last finished write was made.
	HasSteps bool
	Threads  Threads

	latest map[File]*Write // The last write to each unsaved file, and to some saved ones.
	stored func(name string) (manifest.Entry, bool)
}

// New gives an empty journal. stored gives a name's entry in the newest point.
func New(stored func(name string) (manifest.Entry, bool)) *Journal {
	return &Journal{Threads: Threads{atWork: map[string]*thread{}}, latest: map[File]*Write{}, stored: stored}
}

// Add takes a change that a writer made at a time.
func (j *Journal) Add(writer string, c *checkpoint.Change, at time.Time) {
	last := j.latest[File{writer, c.Name}]
	if last != nil && last.goesOnWith(c) {
		last.Change = c.Merged(last.Change)
		last.At = at
		last.Followed = time.Time{}
		return
	}
	w := &Write{Change: c, Writer: writer, First: c, Began: at, At: at}
	if !c.New {
		w.overwrite(last, j.Stored(c.Name))
	}
	if last != nil {
		last.Replaced = true
		last.next = at
	}
	if last != nil && !last.isSaved {
		w.earlier = last.Turns()
	}
	j.latest[w.File()] = w
	j.Unsaved = append(j.Unsaved, w)
}

// Stored gives a name's entry in the newest point, or a zero one.
func (j *Journal) Stored(name string) manifest.Entry {
	entry, _ := j.stored(name)
	return entry
}

// Latest gives the last write to a file, or nil if the journal has none.
func (j *Journal) Latest(file File) *Write { return j.latest[file] }

// Find gives the first unsaved write that a test picks, among those that no later write has replaced.
func (j *Journal) Find(picks func(*Write) bool) *Write {
	for _, w := range j.Unsaved {
		if !w.Replaced && picks(w) {
			return w
		}
	}
	return nil
}

// Has reports whether Find would find a write.
func (j *Journal) Has(picks func(*Write) bool) bool { return j.Find(picks) != nil }

// FindShrunk gives the first write that left much less in a file than there was, if the file has stayed so small.
// One that was tiny beside the usual save, such as a list of results, may vary as it likes.
func (j *Journal) FindShrunk(usual manifest.Save) *Write {
	for _, w := range j.Unsaved {
		matters := w.Size == 0 || !manifest.IsMinorBeside(w.Before, usual.Parts[w.Writer].Bytes)
		if matters && IsMuchLess(w.Size, w.Before) && j.latest[w.File()].HasShrunk() {
			return w
		}
	}
	return nil
}

// IsInNewDirectory reports whether a file's directory was made since the last finished save. It may be the next one's.
func (j *Journal) IsInNewDirectory(f File) bool {
	w := j.latest[File{f.Writer, path.Dir(f.Name)}]
	return w != nil && !w.isSaved
}

// LastChange is the time of the latest unsaved write.
func (j *Journal) LastChange() (last time.Time) {
	for _, w := range j.Unsaved {
		last = moment.Later(last, w.At)
	}
	return last
}

// Drop forgets some writes, and those that they have replaced.
func (j *Journal) Drop(unwanted func(*Write) bool) {
	maps.DeleteFunc(j.latest, func(_ File, w *Write) bool { return unwanted(w) })
	j.Unsaved = slices.DeleteFunc(j.Unsaved, func(w *Write) bool { return unwanted(w) || j.latest[w.File()] == nil })
}

// Finish takes all the writes for saved.
func (j *Journal) Finish() {
	j.Finished = moment.Later(j.Finished, j.LastChange())
	latest := map[File]*Write{}
	for file, w := range j.latest {
		if w.HasShrunk() || !w.isSaved && len(latest) < maxSaved {
			w.isSaved = true
			w.Change = new(*w.Change) // The change itself would keep its whole report in memory.
			w.First = w.Change
			latest[file] = w
		}
	}
	j.latest = latest
	j.Unsaved = nil
}
