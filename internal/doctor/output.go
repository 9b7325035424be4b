package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/console"
)

// clockSlack is how far the times of new files may lag behind this host's clock.
const clockSlack = 2 * time.Second

// guardOutput takes a path that is not there, or a directory with nothing but empty files and a .gitignore.
// It gives a function that removes what the command has written there since.
func guardOutput(output string, log *logrus.Logger) (clean func() error, err error) {
	began := time.Now().Add(-clockSlack)
	if _, err := os.Lstat(output); errors.Is(err, fs.ErrNotExist) {
		return func() error { return removeUnlessOld(output, began, log) }, nil
	}
	before, err := os.ReadDir(output)
	if err != nil || slices.ContainsFunc(before, holdsData) {
		return nil, fmt.Errorf("--output %s is already in use, and doctor touches no checkpoint that is there.\n"+
			"Move it away for now, or have the command save to a new path", console.Quote(output))
	}
	return func() error {
		after, err := os.ReadDir(output)
		for _, entry := range after {
			wasThere := slices.ContainsFunc(before, func(old fs.DirEntry) bool { return old.Name() == entry.Name() })
			if !wasThere {
				err = errors.Join(err, removeUnlessOld(filepath.Join(output, entry.Name()), began, log))
			}
		}
		return err
	}, nil
}

func holdsData(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err != nil || !info.Mode().IsRegular() || info.Size() > 0 && entry.Name() != ".gitignore"
}

// removeUnlessOld spares a file or tree that has content from before a time. The command may have moved that there.
func removeUnlessOld(root string, began time.Time, log *logrus.Logger) error {
	old := ""
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // The removal reports any error.
		info, err := os.Lstat(path)
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 && info.ModTime().Before(began) {
			old = path
			return fs.SkipAll
		}
		return nil
	})
	if old == "" {
		return os.RemoveAll(root)
	}
	log.Warnf("%s is older than this trial, and may be the only copy.\nDoctor leaves %s: clear it before a real run",
		console.Quote(old), console.Quote(root))
	return nil
}
