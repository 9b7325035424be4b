package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"muster/internal/blob"
	"muster/internal/record"
)

// A view is files/ in a remote store: the newest point as a plain tree. Data is
// renamed in, and out again before it is replaced, so no byte is stored twice
// but for a symbolic link, which is shown as a copy of its file.
type view struct {
	*points
	placed map[string]shown // By name below files/. nil until it has been surveyed.
	dirs   map[string]bool
}

type shown struct {
	entry
	copied bool // It stands for a link, and entry is the file that this leads to.
}

// plainTree gives the files and directories that show a point.
func plainTree(point files) (map[string]shown, map[string]bool) {
	tree, dirs := map[string]shown{}, map[string]bool{}
	for name, e := range point {
		switch file := point.resolve(e); {
		case e.Kind == directory:
			dirs[storedName(name)] = true
		case file.Data != "":
			tree[storedName(name)] = shown{file, e.Kind == symlink}
		}
	}
	return tree, dirs
}

// resolve follows links within the point.
func (f files) resolve(e entry) entry {
	const maxLinks = 40
	for range maxLinks {
		if e.Kind != symlink {
			break
		} else if target, absolute := strings.CutPrefix(e.Target, "/"); absolute {
			e = f[target]
		} else {
			e = f[path.Join(path.Dir(e.Name), target)]
		}
	}
	return e
}

func inFiles(name string) string { return path.Join(record.FilesDir, name) }

func (v *view) show(ctx context.Context, point files) error {
	tree, dirs := plainTree(point)
	for name, s := range v.placed {
		if want := tree[name]; want.Data == s.Data && want.copied == s.copied {
			continue
		}
		err := fs.ErrExist
		if !s.copied {
			err = v.move(ctx, inFiles(name), s.Data)
		} else if err = v.remove(ctx, inFiles(name)); err != nil {
			return err
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
		delete(v.placed, name)
	}
	if err := v.showDirectories(ctx, dirs); err != nil {
		return err
	}
	names := slices.Collect(maps.Keys(tree))
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(oneIf(tree[a].copied), oneIf(tree[b].copied)), cmp.Compare(tree[a].Time, tree[b].Time), strings.Compare(a, b))
	})
	for _, name := range names {
		if _, there := v.placed[name]; there {
			continue
		}
		if err := v.place(ctx, name, tree[name]); err != nil {
			return err
		}
		v.placed[name] = tree[name]
	}
	return nil
}

func (v *view) showDirectories(ctx context.Context, dirs map[string]bool) error {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(v.dirs))) {
		if dirs[dir] {
			continue
		}
		backend, target, err := blob.Ability[blob.Backend](v.run, inFiles(dir))
		if err = errors.Join(err, v.fence(ctx)); err == nil {
			err = backend.Remove(ctx, target, false)
		}
		if err != nil && !errors.Is(err, syscall.ENOTEMPTY) { // It stays if it has logs.
			return err
		}
		v.worker.Advance(dir, 0)
		delete(v.dirs, dir)
	}
	for dir := range dirs {
		if !v.dirs[dir] {
			if err := v.run.MkdirAll(ctx, inFiles(dir)); err != nil {
				return err
			}
			v.worker.Advance(dir, 0)
			v.dirs[dir] = true
		}
	}
	return nil
}

func (v *view) place(ctx context.Context, name string, s shown) error {
	if s.copied {
		return v.copy(ctx, name, s.entry)
	}
	err := v.move(ctx, s.Data, inFiles(name))
	if err != nil {
		// An earlier try may have moved it, or something else may be in its place.
		if _, statErr := v.run.Stat(ctx, s.Data); errors.Is(statErr, fs.ErrNotExist) {
			return nil
		} else if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.EISDIR) {
			if err = v.setAside(ctx, inFiles(name), foundName(name)); err == nil {
				err = v.move(ctx, s.Data, inFiles(name))
			}
		}
	}
	return err
}

// foundName is for something that lay in files/ and belongs to no point.
func foundName(name string) string { return path.Join(record.UnfinishedDir, "found", name) }

func (v *view) copy(ctx context.Context, name string, e entry) error {
	backend, target, err := blob.Ability[blob.FileSystem](v.run, inFiles(name))
	if err = errors.Join(err, v.fence(ctx)); err != nil {
		return err
	}
	from, err := v.run.Open(ctx, inFiles(storedName(e.Name)), 0)
	if err != nil {
		return ignoreMissing(err)
	}
	defer from.Close()
	if err := backend.Put(ctx, target, &progress{from, 0, func(offset int64) { v.worker.Advance(name, offset) }}); err != nil {
		return err
	}
	return backend.SetModTime(ctx, target, time.Unix(0, e.Time))
}

type progress struct {
	r       io.Reader
	offset  int64
	advance func(offset int64)
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.r.Read(b)
	p.offset += int64(n)
	p.advance(p.offset)
	return n, err
}
