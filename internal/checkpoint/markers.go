package checkpoint

import (
	"path"
	"slices"
)

// knownMarkers are the files that frameworks write last.
var knownMarkers = []string{
	"trainer_state.json", ".metadata", "checkpoint", "latest",
	"latest_checkpointed_iteration.txt", emptyMarker,
}

// emptyMarker is the one known marker that needs no content.
const emptyMarker = "commit_success.txt"

// IsKnownMarker reports whether a file is one that frameworks write last.
func IsKnownMarker(name string) bool { return slices.Contains(knownMarkers, path.Base(name)) }

// NeedsContent reports whether a file is a known marker that its framework never leaves empty.
func NeedsContent(name string) bool { return IsKnownMarker(name) && path.Base(name) != emptyMarker }

// IsMarker goes by the globs of --save-marker, or by the known markers if there are none.
func IsMarker(globs []string, name string) bool {
	if len(globs) == 0 {
		return IsKnownMarker(name)
	}
	return slices.ContainsFunc(globs, func(glob string) bool {
		whole, _ := path.Match(glob, name)
		base, _ := path.Match(glob, path.Base(name))
		return whole || base
	})
}
