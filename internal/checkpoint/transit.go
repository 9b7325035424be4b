package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"muster/internal/record"
)

// Whatever enters or leaves files/ passes through a directory of the server's
// own claim. The next server puts a file in that directory's place, so no rename
// that was held up by a pause can land afterwards.
const transitSuffix, closedSuffix = ".transit", ".transit-closed"

func (v *view) transitDir() string {
	return fmt.Sprintf("%s/%d%s", record.DataDir, v.Ledger.Claim(), transitSuffix)
}

func transitName(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

// openTransit looks for a later claim only once the directory is there for that server to find.
func (v *view) openTransit(ctx context.Context) error {
	if v.transitOpen {
		return nil
	}
	err := v.run.MkdirAll(ctx, v.transitDir())
	if err == nil {
		err = v.Ledger.Check(ctx)
	}
	v.transitOpen = err == nil
	return err
}

// enter moves a file into transit under a key, unless an earlier try has.
func (v *view) enter(ctx context.Context, from, key string) (string, error) {
	name := path.Join(v.transitDir(), transitName(key))
	err := v.rename(ctx, from, name)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	} else if errors.Is(err, fs.ErrNotExist) {
		if _, err = v.run.Stat(ctx, name); err != nil {
			err = errors.Join(err, v.Ledger.Check(ctx))
		}
	}
	return name, err
}

// evict moves something that belongs to no point out of files/.
func (v *view) evict(ctx context.Context, name string) error {
	inTransit, err := v.enter(ctx, inFiles(name), foundName(name))
	if err != nil {
		return ignoreMissing(err)
	}
	return v.setAside(ctx, inTransit, foundName(name))
}

// closeTransits shuts out the earlier servers, and returns the data that they left under way.
func (v *view) closeTransits(ctx context.Context) error {
	infos, err := v.run.List(ctx, record.DataDir)
	for _, info := range infos {
		dir := path.Join(record.DataDir, info.Name())
		stem, isOpen := strings.CutSuffix(dir, transitSuffix)
		switch {
		case err != nil || !info.IsDir() || dir == v.transitDir():
		case isOpen:
			if err = v.rename(ctx, dir, stem+closedSuffix); err == nil {
				err = errors.Join(v.run.Create(ctx, dir, nil), v.drain(ctx, stem+closedSuffix))
			}
		case strings.HasSuffix(dir, closedSuffix):
			err = v.drain(ctx, dir)
		}
	}
	return ignoreMissing(err)
}

func (v *view) drain(ctx context.Context, dir string) error {
	infos, err := v.run.List(ctx, dir)
	homes := map[string]string{}
	for _, point := range v.state.Points {
		for _, e := range v.content[point.Manifest] {
			homes[transitName(e.Data)] = e.Data
		}
	}
	for _, info := range infos {
		if err == nil {
			err = v.setAside(ctx, path.Join(dir, info.Name()), cmp.Or(homes[info.Name()], foundName(info.Name())))
		}
	}
	if err != nil {
		return err
	}
	return v.remove(ctx, dir)
}
