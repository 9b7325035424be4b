package mirror

import (
	"cmp"
	"path"
	"strings"
)

// A file is one version of a name, here or in the store.
type file struct {
	name string
	stamp
	source string // Where to read it.
	data   []byte // Its content, if that was read ahead.
}

// oldestFirst is the order of transfers. File times tick only every few
// milliseconds; within one tick an index is known by its name or its small size.
func oldestFirst(a, b *file) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(indexRank(a.name), indexRank(b.name)),
		cmp.Compare(b.Size, a.Size), strings.Compare(a.name, b.name))
}

func indexRank(name string) int {
	if base := path.Base(name); base == "checkpoint" || strings.HasPrefix(base, "latest") {
		return 1
	}
	return 0
}
