// Package hdfsutil keeps a run's logs and files in a store: HDFS, or a local
// directory. Store reads and writes it directly. Spool stages output on local
// disk and ships it in the background, so that a slow store never slows the
// command, and Mirror keeps a local directory in step with one in the store.
package hdfsutil

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"muster/hdfsutil/internal/backend"
)

// A Store is a tree of files. Names are slash-separated and relative to its
// root, which is "" or ".". Errors match fs.ErrNotExist, fs.ErrExist and
// fs.ErrPermission. Every call has a deadline, whatever its context, and all
// are goroutine-safe.
type Store interface {
	// URI returns a location for Open: an absolute path if the store is local.
	URI(name string) string
	// LocalPath returns the name's path, if the store is local.
	LocalPath(name string) (string, bool)
	MkdirAll(ctx context.Context, name string) error
	// Create writes a file and its parents. Of several callers with one name,
	// all but one get fs.ErrExist.
	Create(ctx context.Context, name string, data []byte) error
	// Put replaces a file atomically, and makes its parents.
	Put(ctx context.Context, name string, r io.Reader) error
	// Open reads from offset, and sees all shipped bytes of a growing file.
	// The context also governs the reads.
	Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	// List returns a directory's entries, sorted by name.
	List(ctx context.Context, name string) ([]fs.FileInfo, error)
	// Remove is recursive. A missing name is no error.
	Remove(ctx context.Context, name string) error
	Close() error

	view() *store
}

// store is a directory of a backend.
type store struct {
	fs     backend.FS
	stager *backend.Stager
	origin string // The scheme and authority; empty for a local store.
	root   string
	login  string
	sub    bool
	err    error // Set in a view whose directory lies outside its parent.
}

func newStore(files backend.FS, origin, root, login string) *store {
	return &store{fs: files, stager: &backend.Stager{FS: files}, origin: origin, root: root, login: login}
}

// Sub returns a view of s below dir. Closing the view does nothing.
func Sub(s Store, dir string) Store {
	sub := *s.view()
	sub.root, sub.err = sub.path(dir)
	sub.sub = true
	return &sub
}

// Login says who the store's user is, and by which credentials.
func Login(s Store) string { return s.view().login }

// ReadFile returns a whole file, or an error if it holds more than limit bytes.
// HDFS drops a replaced file's blocks under its readers, so a read that breaks
// off starts again for as long as it finds a new version.
func ReadFile(ctx context.Context, s Store, name string, limit int64) ([]byte, error) {
	for version := (time.Time{}); ; {
		r, err := s.Open(ctx, name, 0)
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(io.LimitReader(r, max(limit, limit+1)))
		_ = r.Close()
		if int64(len(data)) > limit {
			return nil, fmt.Errorf("%s is larger than the limit of %d bytes", s.URI(name), limit)
		}
		if err == nil {
			return data, nil
		}
		info, statErr := s.Stat(ctx, name)
		if statErr != nil || info.ModTime().Equal(version) {
			return nil, cmp.Or(statErr, err)
		}
		version = info.ModTime()
	}
}

func (s *store) view() *store { return s }

func (s *store) path(name string) (string, error) {
	if clean := path.Clean(name); clean == ".." || strings.HasPrefix(clean, "../") {
		return s.root, fmt.Errorf("%q lies outside %s: %w", name, s.URI(""), fs.ErrInvalid)
	}
	return path.Join(s.root, path.Clean("/"+name)), s.err
}

// URI escapes nothing, because Hadoop's own tools unescape nothing.
func (s *store) URI(name string) string { return s.origin + path.Join(s.root, name) }

func (s *store) LocalPath(name string) (string, bool) {
	p, err := s.path(name)
	if err != nil || s.origin != "" {
		return "", false
	}
	return p, true
}

func (s *store) MkdirAll(ctx context.Context, name string) error {
	p, err := s.path(name)
	if err != nil {
		return err
	}
	return s.fs.MkdirAll(ctx, p)
}

func (s *store) Create(ctx context.Context, name string, data []byte) error {
	p, err := s.path(name)
	if err != nil {
		return err
	}
	return s.fs.Create(ctx, p, bytes.NewReader(data))
}

func (s *store) Put(ctx context.Context, name string, r io.Reader) error {
	p, err := s.path(name)
	if err != nil {
		return err
	}
	return s.stager.Put(ctx, p, r)
}

func (s *store) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	p, err := s.path(name)
	if offset < 0 {
		err = errors.Join(err, fmt.Errorf("read %s at offset %d: %w", s.URI(name), offset, fs.ErrInvalid))
	}
	if err != nil {
		return nil, err
	}
	return s.fs.Open(ctx, p, offset)
}

func (s *store) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	p, err := s.path(name)
	if err != nil {
		return nil, err
	}
	return s.fs.Stat(ctx, p)
}

func (s *store) List(ctx context.Context, name string) ([]fs.FileInfo, error) {
	p, err := s.path(name)
	if err != nil {
		return nil, err
	}
	entries, err := s.fs.List(ctx, p)
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (s *store) Remove(ctx context.Context, name string) error {
	p, err := s.path(name)
	if err != nil {
		return err
	}
	return s.fs.Remove(ctx, p, true)
}

func (s *store) Close() error {
	if s.sub {
		return nil
	}
	return s.fs.Close()
}
