package layout

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/data/download"
)

// renamed is the layout of a store that can rename. Data is renamed into files/, and out again before it
// is replaced. So no byte is stored twice, but for a symbolic link, which is shown as a copy of its file.
type renamed struct{ remote }

func (renamed) Places(e manifest.Entry) []string {
	inFiles := manifest.InFiles(manifest.StoredName(e.Name))
	if e.Sum == "" { // Nothing would tell it from a later file of its name.
		return []string{e.Data, inFiles}
	}
	return []string{inFiles, e.Data}
}

func (renamed) View(s Server) View {
	return &renamedView{server: s, store: s.Store, transit: &transit{store: s.Store}}
}

func (l renamed) standing(ctx context.Context, newest manifest.Files) ([]download.File, error) {
	return listRemote(ctx, l, l.run, newest, shown.is)
}

// is goes by milliseconds, which are all that HDFS keeps.
func (s shown) is(info fs.FileInfo) bool {
	if s.Data == "" || info == nil {
		return false
	}
	return s.Size == info.Size() && time.Unix(0, s.Time).UnixMilli() == info.ModTime().UnixMilli()
}

type renamedView struct {
	uploaded
	server  Server
	store   *Fenced
	transit *transit

	placed  map[string]shown // By name below files/. nil until that has been surveyed.
	dirs    map[string]bool
	backlog *backlog
}

// Survey takes what differs from a complete files/ for the user's doing, or that of a release that kept no points.
func (v *renamedView) Survey(ctx context.Context) error {
	if v.placed != nil {
		return nil
	}
	if err := v.transit.closeEarlier(ctx, v.server.Points); err != nil {
		return err
	}
	found, err := list(ctx, v.server)
	if err != nil {
		return err
	}
	survey := v.adopt
	if v.server.Points.State().Stale {
		survey = v.identify
	}
	placed, err := survey(ctx, found)
	if err != nil {
		return err
	}
	v.placed = placed
	v.dirs = found.dirs
	v.backlog = newBacklog(maps.Keys(placed), maps.Keys(found.dirs))
	return nil
}

func (v *renamedView) adopt(ctx context.Context, found listing) (placed map[string]shown, err error) {
	newest := v.server.newest()
	placed, _ = plainTree(newest)
	maps.DeleteFunc(placed, func(name string, s shown) bool { return !s.is(found.files[name]) })
	intact := map[string]bool{}
	for name := range placed {
		intact[name] = true
	}
	a := found.adopt(newest, intact, v.store.dataDir(0, "found"))
	for name, e := range a.added {
		placed[name] = shown{Entry: e} // It gets the name of its data when it leaves files/.
	}
	return placed, a.commit(ctx, v.server)
}

// identify is for a files/ that was left half way between two points.
func (v *renamedView) identify(ctx context.Context, found listing) (placed map[string]shown, err error) {
	if err := v.transit.open(ctx); err != nil {
		return nil, err
	}
	placed = map[string]shown{}
	for _, point := range v.server.Points.State().Points {
		tree, _ := plainTree(v.server.Points.Files(point))
		for name, s := range tree {
			if !s.is(found.files[name]) || placed[name].Data == s.Data {
				continue
			}
			_, err := v.store.Run.Stat(ctx, s.Data)
			if s.forLink || errors.Is(err, fs.ErrNotExist) { // Data that has left its place is in files/.
				placed[name] = s
			} else if err != nil {
				return nil, err
			}
			v.store.Worker.Advance(s.Data, 0)
		}
	}
	for name := range found.files {
		if _, known := placed[name]; known {
			continue
		}
		if err := v.transit.evict(ctx, name); err != nil {
			return nil, err
		}
	}
	return placed, nil
}

func (v *renamedView) Show(ctx context.Context, _ int, _ []manifest.Entry) error {
	v.backlog.aim(v.server.newest())
	if err := v.transit.open(ctx); err != nil {
		return err
	}
	var leaving []string
	for name := range v.backlog.due {
		s, isThere := v.placed[name]
		wanted := v.backlog.file(name)
		if isThere && (wanted.Data != s.Data || wanted.forLink != s.forLink) {
			leaving = append(leaving, name)
		}
	}
	if err := eachName(ctx, leaving, v.takeOut, func(name string) { delete(v.placed, name) }); err != nil {
		return err
	}
	if err := v.showDirectories(ctx); err != nil {
		return err
	}
	place := func(ctx context.Context, name string) error { return v.place(ctx, name, v.backlog.file(name)) }
	note := func(name string) { v.placed[name] = v.backlog.file(name) }
	for _, names := range v.arrivals() {
		if err := eachName(ctx, names, place, note); err != nil {
			return err
		}
	}
	v.backlog.done()
	return nil
}

// arrivals gives the names that files/ lacks, in groups. A marker follows its data, and a link's copy its file.
func (v *renamedView) arrivals() [][]string {
	var data []string
	var markers, links [][]string
	for name := range v.backlog.due {
		s := v.backlog.file(name)
		_, there := v.placed[name]
		switch {
		case there || s.Data == "":
		case s.forLink:
			links = append(links, []string{name})
		case checkpoint.IsKnownMarker(name):
			markers = append(markers, []string{name})
		default:
			data = append(data, name)
		}
	}
	return slices.Concat([][]string{data}, markers, links)
}

func (v *renamedView) takeOut(ctx context.Context, name string) error {
	s := v.placed[name]
	key := s.Data
	if s.forLink {
		key = manifest.InFiles(name)
	}
	inTransit, err := v.transit.enter(ctx, manifest.InFiles(name), key)
	switch {
	case err != nil:
		return ignoreMissing(err)
	case s.forLink:
		return v.store.Remove(ctx, inTransit)
	}
	return v.store.SetAside(ctx, inTransit, s.Data)
}

func (v *renamedView) showDirectories(ctx context.Context) error {
	due := slices.Sorted(maps.Keys(v.backlog.due))
	for _, dir := range slices.Backward(due) {
		if !v.dirs[dir] || v.backlog.isDirectory(dir) {
			continue
		}
		err := v.store.RemoveEmpty(ctx, manifest.InFiles(dir))
		if err != nil && !errors.Is(err, syscall.ENOTEMPTY) { // It stays if it has logs.
			return err
		}
		delete(v.dirs, dir)
	}
	for _, dir := range due {
		if v.dirs[dir] || !v.backlog.isDirectory(dir) {
			continue
		}
		if err := v.store.Run.MkdirAll(ctx, manifest.InFiles(dir)); err != nil {
			return err
		}
		v.store.Worker.Advance(dir, 0)
		v.dirs[dir] = true
	}
	return nil
}

// place ignores data that is missing, since an earlier try has then moved it.
func (v *renamedView) place(ctx context.Context, name string, s shown) (err error) {
	target := manifest.InFiles(name)
	inTransit := path.Join(v.transit.dir(), transitName(target))
	if s.forLink {
		err = v.copy(ctx, s.Entry, inTransit)
	} else {
		inTransit, err = v.transit.enter(ctx, s.Data, s.Data)
	}
	if err == nil {
		err = v.store.move(ctx, inTransit, target)
	}
	if !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.EISDIR) {
		return ignoreMissing(err)
	}
	if err := v.transit.evict(ctx, name); err != nil {
		return err
	}
	return ignoreMissing(v.store.move(ctx, inTransit, target))
}

// copy reads a file that has its place in files/.
func (v *renamedView) copy(ctx context.Context, e manifest.Entry, name string) error {
	backend, target, err := blob.Ability[blob.FileSystem](v.store.Run, name)
	if err != nil {
		return err
	}
	from, err := v.store.Run.Open(ctx, manifest.InFiles(manifest.StoredName(e.Name)), 0)
	if err != nil {
		return err
	}
	defer from.Close()
	metered := &progress{from: from, advance: func(offset int64) { v.store.Worker.Advance(name, offset) }}
	if err := backend.Put(ctx, target, metered); err != nil {
		return err
	}
	return backend.SetModTime(ctx, target, time.Unix(0, e.Time))
}

// progress tells how far a reader has been read.
type progress struct {
	from    io.Reader
	offset  int64
	advance func(offset int64)
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.from.Read(b)
	p.offset += int64(n)
	p.advance(p.offset)
	return n, err
}
