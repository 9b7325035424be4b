package manifest

import (
	"context"
	"iter"
	"path"
	"slices"

	"muster/internal/blob"
	"muster/internal/lease/ledger"
	"muster/internal/run/record"
)

// State is what the ledger holds about the points of a run or a trial.
type State struct {
	Points   []Point          `json:"points"` // In the order in which they became the newest.
	Highest  int              `json:"highest"`
	Restores []record.Restore `json:"restores,omitempty"`
	Saves    []Save           `json:"saves,omitempty"` // The trainers' latest.
	// HasTables is false in the state of an older release, which kept .csv and .jsonl files beside the points.
	HasTables bool         `json:"tables,omitempty"`
	Stale     bool         `json:"stale,omitempty"` // files/ has not been brought up to the newest point.
	Open      *OpenAttempt `json:"open,omitempty"`
	Output    Output       `json:"output,omitzero"`
	// Overtaken says that a server was replaced while it was copying to files/, and may have gone on later.
	Overtaken bool `json:"overtaken,omitempty"`
	// Silenced says that an attempt on a shared directory was judged without word from all its hosts. One may wake.
	Silenced bool `json:"silenced,omitempty"`

	Fallback   Fallback `json:"fallback,omitzero"`
	Behind     Behind   `json:"behind,omitzero"`
	Progressed int      `json:"progressed,omitempty"` // The latest attempt that has made progress.
	Served     Served   `json:"served,omitzero"`

	Reported []Reported `json:"reported,omitempty"`  // Oldest first.
	HasSteps bool       `json:"has_steps,omitempty"` // Some attempt has made a step.
}

// A Point is one restore point, as the state lists it.
type Point struct {
	record.Point
	Manifest  string `json:"manifest"`
	Written   int64  `json:"written,omitempty"`    // The bytes that are new in it, where that is known.
	SaveBytes int64  `json:"save_bytes,omitempty"` // The size of the save whose step it has, where that is known.
	Retired   bool   `json:"retired,omitempty"`    // It is no longer kept, and its data is yet to be removed.
	SetAside  bool   `json:"set_aside,omitempty"`  // A rollback has retired it, so its data goes to unfinished/.
	First     bool   `json:"first,omitempty"`      // It holds the run's first save.
	Unread    bool   `json:"unread,omitempty"`     // It is pinned only because an attempt has ignored it.

	// Checkpoint names its newest save, as far as its files show that. A Reported save that it has comes first.
	Checkpoint string `json:"checkpoint,omitempty"`
	// MayBeNote says that Checkpoint is small, and that no step and no other save came before it.
	MayBeNote bool `json:"may_be_note,omitempty"`
}

// An OpenAttempt is an attempt whose end has not been judged.
type OpenAttempt struct {
	Claim   int      `json:"claim"`
	Number  int      `json:"number"`
	Roles   []Role   `json:"roles"`
	Markers []string `json:"markers,omitempty"`
	Moved   int      `json:"moved,omitempty"` // The version of the lead's last rename that a point has.
	// Exit is how the commands ended, if their server saw that and could not judge their files.
	Exit string `json:"exit,omitempty"`
	// Boot is that of the host whose own disk holds files/. It is "" for a network mount or a remote store.
	Boot string `json:"boot,omitempty"`
}

// A Role is a member's part in an attempt.
type Role struct {
	Writer string `json:"writer"`
	Lead   bool   `json:"lead,omitempty"`
	Trains bool   `json:"trains,omitempty"` // Its saves are judged together with the other trainers'.
	// Several says that it stands for more than one member.
	Several bool `json:"-"`
}

// SharedRole stands for some members that share a directory, where their files cannot be told apart.
func SharedRole(members []Role) Role {
	return Role{Lead: true, Trains: true, Several: len(members) > 1}
}

// EndingFile is where a member stores its last changes of an attempt.
func EndingFile(task string, attempt int) string {
	return path.Join(record.AttemptDir(task, attempt), record.ChangesFile)
}

// KeepsAsLog reports whether a file in files/ lies beside the points, and is in none.
func (s State) KeepsAsLog(name string) bool {
	return record.IsLog(name) || !s.HasTables && record.IsTable(name)
}

// Kept gives the points that are not retired, oldest first.
func (s State) Kept() []Point { return Kept(s.Points) }

// NewestFirst yields the kept points without a copy of their list, which may be long.
func (s State) NewestFirst() iter.Seq[Point] {
	return func(yield func(Point) bool) {
		for _, point := range slices.Backward(s.Points) {
			if !point.Retired && !yield(point) {
				return
			}
		}
	}
}

// SaveBytes is the size of the newest save, or 0 if that is not known.
func (s State) SaveBytes() int64 {
	if bytes := s.Newest().SaveBytes; bytes > 0 {
		return bytes
	}
	for p := range s.NewestFirst() {
		if !p.Minor {
			return p.Written
		}
	}
	return 0
}

// Newest is zero if no point is kept.
func (s State) Newest() Point { return Newest(s.Points) }

// Find gives the kept point with a number.
func (s State) Find(number int) (Point, bool) {
	for _, point := range s.Points {
		if point.Number == number && !point.Retired {
			return point, true
		}
	}
	return Point{}, false
}

// Kept leaves out the retired points.
func Kept(points []Point) []Point {
	return slices.DeleteFunc(slices.Clone(points), func(p Point) bool { return p.Retired })
}

// Newest gives the last point that is not retired, or a zero one.
func Newest(points []Point) Point {
	for _, point := range slices.Backward(points) {
		if !point.Retired {
			return point
		}
	}
	return Point{}
}

// ReadState reads the latest state of a run, or of the trial in scope, for a reader that has no claim.
func ReadState(ctx context.Context, run blob.Store, scope string) (s State, err error) {
	claim, err := ledger.Newest(ctx, run)
	if err != nil {
		return s, err
	}
	_, err = ledger.Read(ctx, run, claim.Number, scope, &s)
	return s, err
}
