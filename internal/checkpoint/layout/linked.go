package layout

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/watch"
	"muster/internal/console"
	"muster/internal/data/download"
	"muster/internal/run/record"
)

// linked is the layout of a directory that every host mounts. files/ is the
// commands' own output directory, and the captures of its files are the data.
type linked struct {
	run blob.Store
	dir string // The path of run.
}

func (l linked) SharedDir() (string, bool) { return filepath.Join(l.dir, record.FilesDir), true }

func (linked) Places(e manifest.Entry) []string { return []string{e.Data} }

func (l linked) View(s Server) View {
	files, _ := l.SharedDir()
	return &SharedDir{server: s, store: s.Store, dir: l.dir, files: files, warnings: console.NewOnce(s.Workers.Log)}
}

func (l linked) standing(ctx context.Context, _ manifest.Files) ([]download.File, error) {
	return listFiles(ctx, l, l.run, func(string, fs.FileInfo) bool { return true })
}

// describe gives a link's target within files/ in a form that holds in a copy.
func (l linked) describe(f download.File) (_ download.File, err error) {
	f.Stamped = true
	if f.Mode.Type() != fs.ModeSymlink {
		return f, nil
	}
	top, _ := l.SharedDir()
	f.Target, err = os.Readlink(filepath.Join(top, f.Name))
	if err == nil && strings.HasPrefix(f.Target, top+"/") {
		f.Target, err = filepath.Rel(filepath.Join(top, path.Dir(f.Name)), f.Target)
	}
	return f, err
}

// SharedDir is the view of the linked layout. The server also watches the directory through it.
type SharedDir struct {
	server   Server
	store    *Fenced
	dir      string // The path of the run or trial.
	files    string // The path of its files/.
	warnings *console.Once
	endings  int // How often the rest of an attempt has been captured.

	safe *manifest.Snapshot // The latest point that Safe has found so.
}

// Survey has nothing to do, since the keeper judges files/ before every attempt.
func (*SharedDir) Survey(context.Context) error { return nil }

// Lags implements View. A new point is what the commands have just written to files/.
func (*SharedDir) Lags() bool { return false }

// Path is that of files/.
func (d *SharedDir) Path() string { return d.files }

// local gives the path of a name in the run.
func (d *SharedDir) local(name string) string { return filepath.Join(d.dir, name) }

func (d *SharedDir) newTree() *watch.Tree {
	tree := watch.NewTree(d.files)
	tree.FollowRemoval = true // It is in the store, where only the user removes anything.
	if open := d.server.Points.State().Open; open != nil {
		tree.Markers = open.Markers
	}
	tree.Skipped = func(name, why string) {
		if tree.IsClosed(name) {
			d.warnings.Warnf(name, "%q in the output directory is in no restore point, and is never rolled back: %s",
				name, why)
		}
	}
	return tree
}

// TrackerConfig is for a tracker of files/ in an attempt, whose sink asks for room through the two functions.
func (d *SharedDir) TrackerConfig(attempt int, askForRoom func(), awaitRoom func(context.Context) error) watch.Config {
	return watch.Config{
		Tree:    d.newTree(),
		Run:     d.store.Run,
		Sink:    watch.Links{Dir: d.dir, AskForRoom: askForRoom, AwaitRoom: awaitRoom},
		Workers: d.server.Workers,
		DataDir: func(round string) string { return d.store.dataDir(attempt, round) },
		Blocked: func(err error) {
			d.warnings.Warnf(err.Error(), "no new restore point can be made for now: %v", err)
		},
	}
}

// Changed gives a tracker that has the result of pick as its changes. pick is given all that files/ holds.
// It is for capturing them while no command runs.
func (d *SharedDir) Changed(pick func(all []checkpoint.Change) []checkpoint.Change) (*watch.Tracker, error) {
	config := d.TrackerConfig(0, nil, nil)
	all, err := config.Tree.List()
	if err != nil {
		return nil, err
	}
	tracker := watch.NewTracker(config)
	tracker.Note(pick(all))
	return tracker, nil
}

// CaptureRest captures what no round has, by links, which take no room or time.
func (d *SharedDir) CaptureRest(
	ctx context.Context, attempt int, tracker *watch.Tracker, exit checkpoint.Exit,
) (checkpoint.Ending, error) {
	d.endings++ // No name of data is used twice.
	dir := d.store.dataDir(attempt, fmt.Sprint(d.endings, ".", manifest.LastRound))
	rest := tracker.Rest(func(e manifest.Entry) string { return path.Join(dir, manifest.StoredName(e.Name)) })
	err := d.server.Points.WithRoom(ctx, func() error { return rest.Store(ctx, d.store.Worker) })
	if err != nil {
		_ = d.store.Run.Remove(ctx, dir) // files/ still has all that was captured there.
		return checkpoint.Ending{}, err
	}
	return rest.Ending(checkpoint.Ending{Exit: exit}), nil
}

// HasCapturedRest reports whether any server has begun CaptureRest for an attempt.
func (d *SharedDir) HasCapturedRest(ctx context.Context, attempt int) (bool, error) {
	rounds, err := d.store.Run.List(ctx, record.DataDir)
	pattern := fmt.Sprintf("*.%d.*.%s", attempt, manifest.LastRound)
	return slices.ContainsFunc(rounds, func(round fs.FileInfo) bool {
		matches, _ := path.Match(pattern, round.Name()) // The pattern is well formed.
		return matches
	}), ignoreMissing(err)
}
