package journal

import (
	"path"
	"slices"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

// A Scale is the size of a save's largest file. It tells the main parts of a save from the tiny files around them.
type Scale int64

// With gives a scale that is at least the size of the largest file that some writes leave.
func (s Scale) With(writes []*Write) Scale {
	for _, w := range writes {
		if w.HasData() {
			s = max(s, Scale(w.Size))
		}
	}
	return s
}

// IsLarge reports whether a write leaves a file that is not tiny beside the scale.
func (s Scale) IsLarge(w *Write) bool {
	return w.HasData() && !manifest.IsMinorBeside(w.Size, int64(s))
}

// WasLarge also counts a file that was renamed or removed before anyone saw it closed.
func (s Scale) WasLarge(w *Write) bool {
	return s.IsLarge(w) || w.First.HasData() && !manifest.IsMinorBeside(w.First.Size, int64(s))
}

// IsMain reports whether a write leaves a large file or a new directory.
func (s Scale) IsMain(w *Write) bool {
	return s.IsLarge(w) || w.Kind == manifest.Directory && !w.Removed
}

// BreaksQuiet is false for a removal and for a new tiny file, so that a stream of samples holds up no save.
func (s Scale) BreaksQuiet(w *Write) bool {
	return s.IsMain(w) || s.WasLarge(w) || !w.Removed && (!w.New || w.Writes > 1)
}

// GoesOnFrom reports whether a later write shows that a marker was not its writer's last word. A new tiny file
// does so only in the marker's own directory. Files that got their names with the marker, by one rename, do not.
func (s Scale) GoesOnFrom(marker, w *Write) bool {
	cameWithIt := w.Renamed && marker.Renamed && w.At.Sub(marker.At) < checkpoint.PushInterval
	dir := path.Dir(marker.Name)
	isBeside := dir != "." && manifest.Within(w.Name, dir)
	return w.Writer == marker.Writer && (s.BreaksQuiet(w) || isBeside) && !cameWithIt
}

// LieBeside reports whether all the main ones of some writes are in or below the directories of some markers.
func (s Scale) LieBeside(writes, markers []*Write) bool {
	covered := map[string]bool{}
	for _, marker := range markers {
		covered[path.Dir(marker.Name)] = true
	}
	return !slices.ContainsFunc(writes, func(w *Write) bool {
		name := w.Name
		for !covered[name] && name != "." {
			name = path.Dir(name)
		}
		return !covered[name] && !w.Replaced && s.IsMain(w)
	})
}

// mayBePart reports whether a file is large enough to be a part of a save in the background.
func (s Scale) mayBePart(w *Write) bool { return w.HasData() && partsRatio(w)*w.Size >= int64(s) }

// partsRatio is how far a file's size may be from that of another part of its save. An optimizer's state may be several
// times as large as its model. But a smaller file in no framework's format may be an evaluation's.
func partsRatio(w *Write) int64 {
	if w.Format.IsSave() {
		return 10
	}
	return 3
}
