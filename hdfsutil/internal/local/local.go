// Package local is the store on a mounted file system. It never calls fsync.
// The mount may be a network one, so a call that hangs is abandoned.
package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"muster/hdfsutil/internal/backend"
)

// The umask narrows these, so that a shared store can be shared.
const (
	FileMode = 0o666
	DirMode  = 0o777
)

// FS implements backend.FS.
type FS struct{}

// OpenFile is os.OpenFile for writing, and makes missing parents.
func OpenFile(path string, flag int) (*os.File, error) {
	flag |= os.O_WRONLY | os.O_CREATE
	f, err := os.OpenFile(path, flag, FileMode)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(path), DirMode); err != nil {
			return nil, err
		}
		return os.OpenFile(path, flag, FileMode)
	}
	return f, err
}

// MkdirAll implements backend.FS.
func (FS) MkdirAll(ctx context.Context, path string) error {
	return run(ctx, path, func() error { return os.MkdirAll(path, DirMode) })
}

// Create implements backend.FS.
func (FS) Create(ctx context.Context, path string, r io.Reader) error {
	f, err := get(ctx, path, func() (*os.File, error) { return OpenFile(path, os.O_EXCL) })
	if err != nil {
		return err
	}
	w := &appender{file: f}
	if err := w.Append(ctx, r); err != nil {
		w.Abandon()
		return err
	}
	return w.Close(ctx)
}

// Append implements backend.FS.
func (FS) Append(ctx context.Context, path string) (backend.Appender, error) {
	return get(ctx, path, func() (backend.Appender, error) {
		f, err := OpenFile(path, os.O_APPEND)
		if err != nil {
			return nil, err
		}
		size, err := f.Seek(0, io.SeekEnd)
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		return &appender{file: f, size: size}, nil
	})
}

// Rename implements backend.FS.
func (FS) Rename(ctx context.Context, from, to string, replace bool) error {
	return run(ctx, to, func() error {
		if replace {
			if err := unix.Rename(from, to); err != nil {
				return &fs.PathError{Op: "replace", Path: to, Err: err}
			}
			return nil
		}
		// Unlike RENAME_NOREPLACE, a link is exclusive on NFS too.
		if err := os.Link(from, to); err != nil {
			return err
		}
		return os.Remove(from)
	})
}

// SetModTime implements backend.FS.
func (FS) SetModTime(ctx context.Context, path string, t time.Time) error {
	return run(ctx, path, func() error { return os.Chtimes(path, time.Time{}, t) })
}

// Open implements backend.FS.
func (FS) Open(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	return get(ctx, path, func() (io.ReadCloser, error) {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		info, err := f.Stat()
		if err == nil && info.IsDir() {
			err = &fs.PathError{Op: "open", Path: path, Err: unix.EISDIR}
		}
		if err == nil {
			_, err = f.Seek(offset, io.SeekStart)
		}
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		return &reader{ctx: ctx, file: f}, nil
	})
}

// Stat implements backend.FS.
func (FS) Stat(ctx context.Context, path string) (fs.FileInfo, error) {
	return get(ctx, path, func() (fs.FileInfo, error) { return os.Stat(path) })
}

// List implements backend.FS.
func (FS) List(ctx context.Context, path string) ([]fs.FileInfo, error) {
	return get(ctx, path, func() ([]fs.FileInfo, error) {
		dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = dir.Close() }()
		return dir.Readdir(-1)
	})
}

// Remove implements backend.FS.
func (FS) Remove(ctx context.Context, path string, recursive bool) error {
	return run(ctx, path, func() error {
		if recursive {
			return os.RemoveAll(path)
		}
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// Close implements backend.FS.
func (FS) Close() error { return nil }
