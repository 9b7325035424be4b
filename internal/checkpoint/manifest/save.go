package manifest

import "time"

// Evidence is what shows that a save is finished.
type Evidence string

// The kinds of evidence.
const (
	Step   Evidence = "step"
	Marker Evidence = "marker"
	Quiet  Evidence = "quiet"
	Exit   Evidence = "exit"
)

// A Save is what has been learnt from one of a trainer's saves. It outlasts the attempt.
type Save struct {
	Parts map[string]Part `json:"parts"` // By writer.
	// Rewrote has the names of some of its large files, and says of each whether it replaced an earlier one.
	Rewrote    map[string]bool `json:"rewrote,omitempty"`
	Marker     string          `json:"marker,omitempty"` // The last part of the name of the marker that ended it.
	MarkerSize int64           `json:"marker_size,omitempty"`
	Markers    int             `json:"markers,omitempty"` // Each rank or directory may have its own.

	Took       time.Duration `json:"took,omitempty"`
	Lead       time.Duration `json:"lead,omitempty"`        // Since the save before, or 0 if that is not known.
	Cycle      time.Duration `json:"cycle,omitempty"`       // Since the last save that began with the same file.
	Pauses     Pauses        `json:"pauses,omitempty"`      // The trainer's latest, up to the end of this save.
	MayBePart  bool          `json:"may_be_part,omitempty"` // It may have failed, or a tiny file came soon after it.
	HadSteps   bool          `json:"had_steps,omitempty"`
	Background bool          `json:"background,omitempty"` // Steps were made while it was written.
	Formatted  bool          `json:"formatted,omitempty"`  // A large file was in a format in which frameworks save.
	Overwrote  bool          `json:"overwrote,omitempty"`  // It wrote over a large file in place.

	Ended time.Time `json:"-"` // It is of use only within its attempt.
}

// A Part is one writer's share of a save.
type Part struct {
	Bytes int64 `json:"bytes"`
	Files int   `json:"large_files"` // Those that are not tiny beside the largest.
	// Tail is the number of tiny files after the last large one, and TailBytes their size.
	Tail      int   `json:"tail,omitempty"`
	TailBytes int64 `json:"tail_bytes,omitempty"`
}

// Bytes is what all the writers wrote.
func (s Save) Bytes() (bytes int64) {
	for _, part := range s.Parts {
		bytes += part.Bytes
	}
	return bytes
}

// Wrote reports whether a name is among those that are remembered of the save.
func (s Save) Wrote(name string) bool {
	_, wrote := s.Rewrote[name]
	return wrote
}

// IsMinorBeside reports whether some bytes are too few to be a save beside another: under a tenth of it.
func IsMinorBeside(bytes, save int64) bool { return bytes*10 < save }
