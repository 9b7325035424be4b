package watch

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/disk"
	"muster/internal/checkpoint/manifest"
	"muster/internal/run/record"
)

// A finding is a change, with its place among the kernel's events.
type finding struct {
	checkpoint.Change
	order    int
	isMarker bool
}

// depth is how much a scan looks at.
type depth int

const (
	noticed depth = iota // What the kernel has named, if it names anything.
	everything
	afresh // Everything, past a network file system's cache.
)

// A scan is one look at a tree.
type scan struct {
	*Tree
	notices notices
	depth   depth
	trusted bool     // The kernel's events are complete, so ctime adds nothing.
	retried []string // What the last scan could not read.

	seen    map[string]bool
	written map[string]bool // The answer of Writers, once it has been asked.
	found   []*finding
}

// scan finds the changes since the last one, in the order of their making. wiped says that the
// directory itself had gone. With an error, there may be more changes than the scan has found.
func (t *Tree) scan(d depth) (changes []checkpoint.Change, wiped bool, err error) {
	s := &scan{Tree: t, depth: d, seen: map[string]bool{}}
	s.retried = sortedKeys(t.failed, t.closed)
	clear(t.failed)
	clear(t.closed)
	if t.events != nil {
		s.notices = t.events.drain()
		s.trusted = !s.notices.overflowed && len(t.events.watches) > 0
	}
	for _, move := range s.notices.moves {
		move.From = record.Escape(move.From)
		s.add(move.Name, move.Change, move.order)
	}

	info, err := t.statRoot()
	if errors.Is(err, fs.ErrNotExist) || err == nil && t.rootReplaced(info) {
		wiped = s.loseRoot()
	}
	if err == nil {
		s.walk(info)
	} else if !disk.IsGone(err) {
		s.failed["."] = err
	}

	slices.SortFunc(s.found, inOrder)
	changes = slices.Grow(changes, len(s.found))
	for _, f := range s.found {
		if f.Changed == 0 {
			f.Changed = s.timeOfRemoval(f.Name)
		}
		changes = append(changes, f.Change)
	}
	return changes, wiped, t.Incomplete()
}

// timeOfRemoval dates a name's going, or a directory's rename, by the nearest directory above it that is left.
func (s *scan) timeOfRemoval(escaped string) int64 {
	dir := path.Dir(record.Unescape(escaped))
	for s.nodes[dir] == nil && dir != "." {
		dir = path.Dir(dir)
	}
	if s.network || s.nodes[dir] == nil {
		return time.Now().UnixNano()
	}
	return s.nodes[dir].Ctime
}

func sortedKeys[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return keys
}

// rootReplaced reports whether another directory has taken the tree's path. A
// new one may have the same inode, but then the kernel has dropped its watch.
func (t *Tree) rootReplaced(info fs.FileInfo) bool {
	root := t.nodes["."]
	if root == nil {
		return false
	}
	return root.Inode != disk.StampOf(info).Inode || t.events != nil && t.events.lostRoot()
}

// loseRoot forgets a directory that has gone, and reports whether that counts as a wipe.
func (s *scan) loseRoot() (wiped bool) {
	defer s.forget()
	s.found = nil
	root := s.nodes["."]
	if root == nil || !s.FollowRemoval {
		return root != nil
	}
	for child := range root.children {
		s.remove(child, 0)
	}
	return false
}

func (s *scan) walk(root fs.FileInfo) {
	unknown := s.nodes["."] == nil
	if unknown {
		s.nodes["."] = &node{Stamp: disk.StampOf(root), children: map[string]bool{}}
	}
	s.nodes["."].Ctime = disk.StampOf(root).Ctime
	if unknown || s.depth > noticed || !s.trusted || slices.Contains(s.retried, ".") {
		s.list(".", touch{})
	}
	for _, name := range s.retried {
		if s.hasDirectoryOf(name) {
			s.look(name, touch{}, true)
		}
	}
	for _, name := range sortedKeys(s.notices.touched, s.open) {
		if s.hasDirectoryOf(name) {
			s.look(name, touch{}, false)
			s.look(path.Dir(name), touch{}, false)
		}
	}
}

// inOrder goes by times where the kernel gave no order. Times tick only every
// few milliseconds, and within one tick a marker is taken to be last.
func inOrder(a, b *finding) int {
	rank := func(f *finding) (rank, time int64) {
		switch {
		case f.Kind == manifest.Moved:
			return 0, 0
		case f.Removed:
			return 1, -int64(len(f.Name))
		case f.Kind == manifest.Directory:
			return 2, 0
		case f.isMarker:
			return 3, f.Time + 1
		}
		return 3, f.Time
	}
	rankA, timeA := rank(a)
	rankB, timeB := rank(b)
	return cmp.Or(
		cmp.Compare(a.order, b.order),
		cmp.Compare(rankA, rankB),
		cmp.Compare(timeA, timeB),
		strings.Compare(a.Name, b.Name),
	)
}

func (s *scan) add(name string, c checkpoint.Change, order int) {
	c.Name = record.Escape(name)
	if len(s.seen)%checkpoint.Batch == 0 {
		checkpoint.SpareMemory(len(s.seen))
	}
	if s.visit != nil {
		s.visit(c.Entry)
		return
	}
	s.found = append(s.found, &finding{c, order, checkpoint.IsMarker(s.Markers, c.Name)})
}

// list looks at everything below dir. above is how dir came to be there.
func (s *scan) list(dir string, above touch) {
	if s.events != nil {
		err := s.events.watch(s.Path(dir), dir)
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.ENOMEM) { // The user has no watches left.
			s.stopEvents()
		}
	}
	found, err := s.namesIn(dir)
	if err != nil && !disk.IsGone(err) {
		s.failed[dir] = err
		return
	}
	names := maps.Clone(s.nodes[dir].children)
	for _, name := range found {
		names[name] = true
	}
	for name := range names {
		s.look(name, above, true)
	}
}

// remove takes a name and all below it out of the tree.
func (s *scan) remove(name string, order int) {
	if n := s.nodes[name]; n != nil {
		for child := range n.children {
			s.remove(child, order)
		}
		s.add(name, removal(name, kindOf(n.Mode), n.Mtime), order)
	}
	delete(s.nodes, name)
	delete(s.open, name)
	delete(s.logs, name)
	delete(s.nodes[path.Dir(name)].children, name)
}

func kindOf(mode fs.FileMode) manifest.Kind {
	switch mode.Type() {
	case fs.ModeDir:
		return manifest.Directory
	case fs.ModeSymlink:
		return manifest.Symlink
	}
	return manifest.Regular
}
