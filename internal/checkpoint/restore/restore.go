// Package restore makes a directory hold a restore point. It leaves logs alone. Its caller goes
// through the steps: Compare, Fetch, the removal of what is wrong, Place and SetAttributes.
package restore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/disk"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/watch"
	"muster/internal/retry/retryworker"
	"muster/internal/run/record"
)

// A Dir is a directory that a point is restored to.
type Dir struct {
	Path    string
	Only    string // If set, the one name in Path that belongs to the point. The others are left alone.
	Staging string // For fetched files. It is on the same file system, and out of the command's sight.
}

func (d Dir) root() disk.Root {
	if d.Only != "" {
		return disk.Root{File: filepath.Join(d.Path, d.Only)}
	}
	return disk.Root{Dir: d.Path}
}

// PathOf is an entry's place in the directory.
func (d Dir) PathOf(e manifest.Entry) string { return filepath.Join(d.Path, record.Unescape(e.Name)) }

// A Plan is how a directory differs from a point.
type Plan struct {
	Wrong   []manifest.Entry // What the directory has and should not. Each name comes before its directory.
	Missing []manifest.Entry // What it lacks of the point, by name.
}

// Compare is for a directory that no command is using. sameBytes is asked
// about each file that has the size of the point's file of that name.
func (d Dir) Compare(point manifest.Files, sameBytes func(wanted, found manifest.Entry) bool) (plan Plan, err error) {
	if err := os.MkdirAll(d.Path, 0o777); err != nil {
		return plan, err
	}
	right := map[string]bool{}
	wrong := manifest.Files{}
	locked := manifest.Files{}
	err = d.visit(point, func(found manifest.Entry) {
		if found.Kind == manifest.Directory && found.Mode&0o700 != 0o700 {
			locked[found.Name] = found
		}
		wanted, ok := point[found.Name]
		alike := ok && wanted.Kind == found.Kind && wanted.Target == found.Target && wanted.Size == found.Size
		if alike && (wanted.Kind != manifest.Regular || sameBytes(wanted, found)) {
			right[wanted.Name] = true
			delete(wrong, found.Name)
		} else {
			delete(right, found.Name)
			wrong[found.Name] = found
		}
	})
	if err != nil {
		return plan, err
	}
	for _, found := range locked {
		_ = os.Chmod(d.PathOf(found), found.Mode|0o700) // If that fails, so does what needs it.
	}
	plan.Wrong = wrong.Sorted()
	slices.Reverse(plan.Wrong)
	for name, e := range point {
		if !right[name] {
			plan.Missing = append(plan.Missing, e)
		}
	}
	slices.SortFunc(plan.Missing, func(a, b manifest.Entry) int { return strings.Compare(a.Name, b.Name) })
	return plan, nil
}

// visit leaves out what is closed to this user, unless the point has that name.
// It then opens that name and begins again, so it may give an entry twice.
func (d Dir) visit(point manifest.Files, each func(manifest.Entry)) error {
	opened := map[string]bool{}
	for {
		tree := watch.NewTreeAt(d.root())
		if err := tree.Visit(each); err != nil {
			return err
		}
		before := len(opened)
		for _, name := range tree.Closed() {
			if _, wanted := point[record.Escape(name)]; !wanted {
				continue
			}
			if opened[name] || os.Chmod(tree.Path(name), 0o700) != nil { // It gets the point's mode in the end.
				return watch.ClosedError(tree.Path(name))
			}
			opened[name] = true
		}
		if len(opened) == before {
			return nil
		}
	}
}

// staged is where a fetched file waits. The name is the same at each try, and differs for each version.
func (d Dir) staged(e manifest.Entry) string {
	return filepath.Join(d.Staging, fmt.Sprintf("%.16x", sha256.Sum256([]byte(e.Name+"\x00"+e.Data))))
}

func hasOwnData(point manifest.Files, e manifest.Entry) bool {
	return e.Kind == manifest.Regular && !point.IsSecondName(e)
}

// Unfetched gives the files among some entries whose bytes no earlier try has fetched.
func (d Dir) Unfetched(point manifest.Files, entries []manifest.Entry) (files []manifest.Entry) {
	for _, e := range entries {
		if !hasOwnData(point, e) {
			continue
		}
		if _, err := os.Lstat(d.staged(e)); err != nil {
			files = append(files, e)
		}
	}
	return files
}

// Stage takes a local file for an entry's fetched bytes. It fails across file systems.
func (d Dir) Stage(e manifest.Entry, file string) error {
	if err := os.MkdirAll(d.Staging, 0o700); err != nil {
		return err
	}
	return os.Rename(file, d.staged(e))
}

// A Source writes an entry's bytes to a new file at place.
type Source func(ctx context.Context, w *retryworker.Worker, e manifest.Entry, place string) error

// Fetch puts the result of Unfetched in the staging directory.
func (d Dir) Fetch(ctx context.Context, w *retryworker.Worker, files []manifest.Entry, source Source) error {
	if len(files) == 0 {
		return nil
	}
	if err := os.MkdirAll(d.Staging, 0o700); err != nil {
		return err
	}
	return checkpoint.Each(ctx, files, func(ctx context.Context, e manifest.Entry) error {
		part := d.staged(e) + ".part"
		if err := os.RemoveAll(part); err != nil {
			return err
		}
		if err := source(ctx, w, e, part); err != nil {
			return err
		}
		w.Advance(part, e.Size+1)
		return os.Rename(part, d.staged(e))
	})
}

// Place gives entries their names, once their files have been fetched.
// Going through a Root keeps every write inside, whatever links lie there.
func (d Dir) Place(point manifest.Files, entries []manifest.Entry) error {
	root, err := os.OpenRoot(d.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, e := range inPlacingOrder(point, entries) {
		if err := d.place(root, point, e); err != nil {
			return fmt.Errorf("cannot restore %s: %w", d.PathOf(e), err)
		}
	}
	return os.RemoveAll(d.Staging)
}

// inPlacingOrder puts directories first and links last. Files go oldest first, so that a marker follows its data.
func inPlacingOrder(point manifest.Files, entries []manifest.Entry) []manifest.Entry {
	rank := func(e manifest.Entry) (rank int, time int64) {
		if e.Kind == manifest.Directory {
			return 0, 0
		}
		time = e.Time
		if checkpoint.IsKnownMarker(e.Name) {
			time++
		}
		if hasOwnData(point, e) {
			return 1, time
		}
		return 2, time
	}
	return slices.SortedStableFunc(slices.Values(entries), func(a, b manifest.Entry) int {
		rankA, timeA := rank(a)
		rankB, timeB := rank(b)
		return cmp.Or(cmp.Compare(rankA, rankB), cmp.Compare(timeA, timeB))
	})
}

func (d Dir) place(root *os.Root, point manifest.Files, e manifest.Entry) error {
	name := record.Unescape(e.Name)
	info, err := root.Lstat(name)
	if err == nil && info.IsDir() != (e.Kind == manifest.Directory) {
		_ = root.Remove(name) // If that fails, so does what follows.
	}
	temp := blob.TempName()
	target := record.Unescape(e.Target)
	switch {
	case e.Kind == manifest.Directory:
		return root.MkdirAll(name, 0o777)
	case e.Kind == manifest.Symlink && path.IsAbs(target):
		err = root.Symlink(filepath.Join(d.Path, target), temp)
	case e.Kind == manifest.Symlink:
		err = root.Symlink(target, temp)
	case point.IsSecondName(e):
		err = root.Link(record.Unescape(e.Same), temp)
	default:
		err = errors.Join(setAttributes(d.staged(e), e), os.Rename(d.staged(e), filepath.Join(d.Path, temp)))
	}
	if err != nil {
		return err
	}
	err = root.Rename(temp, name)
	_ = root.Remove(temp) // A rename between two names of one file leaves both.
	return err
}

// SetAttributes gives entries their modes and times. It comes last, since making a name moves its
// directory's time. It goes on after a failure, and gives the first.
func (d Dir) SetAttributes(sorted []manifest.Entry) (err error) {
	for _, e := range slices.Backward(sorted) {
		err = cmp.Or(err, setAttributes(d.PathOf(e), e))
	}
	return err
}

func setAttributes(name string, e manifest.Entry) error {
	info, err := os.Lstat(name)
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSymlink && info.Mode()&disk.KeptModes != e.Mode {
		if err := os.Chmod(name, e.Mode); err != nil {
			return err
		}
	}
	if info.ModTime().UnixNano() == e.Time {
		return nil
	}
	times := []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), unix.NsecToTimespec(e.Time)}
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, times, unix.AT_SYMLINK_NOFOLLOW)
}
