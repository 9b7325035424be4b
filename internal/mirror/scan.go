package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"muster/internal/blob"
)

// A survey is the outcome of one walk over the directory.
type survey struct {
	files map[string]*file
	// wiped says that the directory itself was gone, which is no pruning.
	wiped bool
	// err is the first place that could not be read. Its files are not missing.
	err error
}

func (m *Mirror) scan() survey {
	s := survey{files: map[string]*file{}}
	if _, err := os.Lstat(m.dir); errors.Is(err, fs.ErrNotExist) {
		s.wiped = true
		return s
	}
	if m.cfg.Logs == nil {
		m.scanDir(&s, ".")
		return s
	}
	// One that was downloaded a moment ago may not be listed yet.
	for _, name := range slices.AppendSeq(m.cfg.Logs(), maps.Keys(m.journal.all())) {
		if info, err := os.Lstat(m.local(name)); err == nil && info.Mode().IsRegular() {
			s.files[name] = &file{name: name, stamp: localStamp(info), source: m.local(name)}
		}
	}
	return s
}

func (m *Mirror) scanDir(s *survey, dir string) {
	infos, err := readDir(m.local(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		s.err = cmp.Or(s.err, err)
	}
	for _, info := range infos {
		name := path.Join(dir, info.Name())
		switch _, temporary := blob.TempTime(info.Name()); {
		case temporary:
		case info.IsDir():
			m.scanDir(s, name)
		case info.Mode().IsRegular():
			s.files[name] = &file{name: name, stamp: localStamp(info), source: m.local(name)}
		case info.Mode()&fs.ModeSymlink != 0:
			if f := m.followLink(name); f != nil {
				s.files[name] = f
			}
		default:
			m.skip(name, "it is not a regular file")
		}
	}
}

func readDir(dir string) ([]fs.FileInfo, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return f.Readdir(-1)
}

// followLink makes a link such as last.ckpt a copy of its target, because HDFS
// has no links and a resumed command needs the name.
func (m *Mirror) followLink(name string) *file {
	root, rootErr := filepath.EvalSymlinks(m.dir)
	target, err := filepath.EvalSymlinks(m.local(name))
	if err == nil && rootErr == nil && strings.HasPrefix(target, root+"/") {
		if info, err := os.Lstat(target); err == nil && info.Mode().IsRegular() {
			return &file{name: name, stamp: localStamp(info), source: target}
		}
	}
	m.skip(name, "it is a symbolic link, and not to a file in that directory")
	return nil
}
