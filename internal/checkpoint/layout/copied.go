package layout

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/data/download"
	"muster/internal/run/record"
)

// copied is the layout of a store that cannot rename. Data stays where it was uploaded, and files/ has
// copies, each with a label that names its source. A server that was replaced can still write or remove
// a copy, which the next server repairs.
type copied struct{ remote }

func (copied) Places(e manifest.Entry) []string { return []string{e.Data} }

func (copied) View(s Server) View { return &copiedView{server: s, store: s.Store} }

// standing goes by times: a copy has the time at which it was made, and the record is written after it.
func (l copied) standing(ctx context.Context, newest manifest.Files) ([]download.File, error) {
	written, err := l.run.Stat(ctx, record.RunFile)
	if err != nil {
		return nil, err
	}
	return listRemote(ctx, l, l.run, newest, func(s shown, info fs.FileInfo) bool {
		return s.Data != "" && s.Size == info.Size() && !info.ModTime().After(written.ModTime())
	})
}

type copiedView struct {
	uploaded
	server Server
	store  *Fenced
	// placed gives the data that each name below files/ is a copy of, or "" if that is not known.
	// It is nil until files/ has been surveyed.
	placed  map[string]string
	backlog *backlog
}

// placeLabel begins a copy's label, so that a copy which the user has brought from elsewhere is not taken for muster's.
func (v *copiedView) placeLabel(name string) string {
	_, place := blob.SplitScheme(v.store.Run.URI(name)) // s3 and s3a are one store.
	return blob.Digest(place)
}

func (v *copiedView) label(from, to string) string { return v.placeLabel(to) + blob.Digest(from) }

func (v *copiedView) copy(ctx context.Context, from, to string, size int64) error {
	if err := v.store.Check(ctx); err != nil {
		return err
	}
	defer v.store.Worker.Advance(to, 0)
	return blob.CopyFile(ctx, v.store.Run, from, to, size, v.label(from, to))
}

func (v *copiedView) Show(ctx context.Context, _ int, _ []manifest.Entry) error {
	v.backlog.aim(v.server.newest())
	var leaving, data, markers []string
	for name := range v.backlog.due {
		wanted := v.backlog.file(name).Data
		placed, isThere := v.placed[name]
		switch {
		case wanted == "" && isThere:
			leaving = append(leaving, name)
		case wanted == placed:
		case checkpoint.IsKnownMarker(name):
			markers = append(markers, name)
		default:
			data = append(data, name)
		}
	}

	remove := func(ctx context.Context, name string) error { return v.store.Remove(ctx, manifest.InFiles(name)) }
	if err := eachName(ctx, leaving, remove, func(name string) { delete(v.placed, name) }); err != nil {
		return err
	}
	place := func(ctx context.Context, name string) error {
		s := v.backlog.file(name)
		return v.copy(ctx, s.Data, manifest.InFiles(name), s.Size)
	}
	note := func(name string) { v.placed[name] = v.backlog.file(name).Data }
	for _, names := range [][]string{data, markers} { // A marker follows its data.
		for _, name := range names {
			v.placed[name] = "" // A copy that fails may have landed.
		}
		if err := eachName(ctx, names, place, note); err != nil {
			return err
		}
	}
	v.backlog.done()
	return nil
}

// Survey tells the user's changes, which become a new point, from what is to be repaired.
func (v *copiedView) Survey(ctx context.Context) error {
	if v.placed != nil {
		return nil
	}
	found, err := list(ctx, v.server)
	if err != nil {
		return err
	}
	placed, foreign, err := v.readLabels(ctx, found)
	if err != nil {
		return err
	}
	wasStale := v.server.Points.State().Stale
	if wasStale {
		err = v.evict(ctx, foreign)
	} else {
		err = v.adopt(ctx, listing{foreign, found.dirs}, placed)
	}
	if err != nil {
		return err
	}

	tree, _ := plainTree(v.server.newest())
	differs := !maps.EqualFunc(tree, placed, func(s shown, data string) bool { return s.Data == data })
	state := v.server.Points.State()
	if differs && !state.Stale || wasStale != state.Overtaken {
		err = v.server.Points.Update(ctx, func(s *manifest.State) {
			s.Stale = s.Stale || differs
			s.Overtaken = wasStale
		})
	}
	if err == nil {
		v.placed = placed
		v.backlog = newBacklog(maps.Keys(placed))
	}
	return err
}

// readLabels parts the files that some server has copied to their places from all others.
func (v *copiedView) readLabels(
	ctx context.Context, found listing,
) (placed map[string]string, foreign map[string]fs.FileInfo, err error) {
	tree, _ := plainTree(v.server.newest())
	placed = map[string]string{}
	foreign = map[string]fs.FileInfo{}
	var mu sync.Mutex
	names := slices.Collect(maps.Keys(found.files))
	err = checkpoint.Each(ctx, names, func(ctx context.Context, name string) error {
		inFiles := manifest.InFiles(name)
		label, err := blob.Label(ctx, v.store.Run, inFiles)
		v.store.Worker.Advance(name, 0)
		mu.Lock()
		defer mu.Unlock()
		s, wanted := tree[name]
		switch {
		case wanted && label == v.label(s.Data, inFiles):
			placed[name] = s.Data
		case strings.HasPrefix(label, v.placeLabel(inFiles)):
			placed[name] = ""
		default:
			foreign[name] = found.files[name]
		}
		return ignoreMissing(err)
	})
	return placed, foreign, err
}

func (v *copiedView) evict(ctx context.Context, foreign map[string]fs.FileInfo) error {
	for name := range foreign {
		if err := v.store.SetAside(ctx, manifest.InFiles(name), manifest.FoundName(name)); err != nil {
			return err
		}
	}
	return nil
}

// adopt makes a point of the user's files, and adds them to placed.
func (v *copiedView) adopt(ctx context.Context, foreign listing, placed map[string]string) error {
	newest := v.server.newest()
	tree, emptyDirs := plainTree(newest)
	overtaken := v.server.Points.State().Overtaken // Then a missing copy may be a replaced server's doing.
	intact := map[string]bool{}
	for name := range tree {
		if _, ours := placed[name]; ours || overtaken && foreign.files[name] == nil {
			intact[name] = true
		}
	}
	// A bucket lists no empty directory.
	for dir := range directoriesOf(maps.Keys(tree)) {
		delete(emptyDirs, dir)
	}
	maps.Copy(foreign.dirs, emptyDirs)
	maps.Copy(foreign.dirs, directoriesOf(maps.Keys(intact)))

	a := foreign.adopt(newest, intact, v.store.dataDir(0, "found"))
	a.removed = nil // The user has removed only copies.
	for name, e := range a.added {
		placed[name] = "" // It gets a label when it is copied back from the point.
		if err := v.copy(ctx, manifest.InFiles(name), e.Data, e.Size); err != nil {
			return err
		}
	}
	return a.commit(ctx, v.server)
}
