// Package backend says what a file system must do to serve as a log store, and
// holds the errors and the temporary names that all of them share.
package backend

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"syscall"
	"time"
)

// FS is a file system addressed by clean, absolute, slash-separated paths.
// It is goroutine-safe, and every call ends even if its context never does.
type FS interface {
	MkdirAll(ctx context.Context, path string) error
	// Create writes a new file, and its parents. It fails with fs.ErrExist
	// if the path is taken. Other failures may leave a part.
	Create(ctx context.Context, path string, r io.Reader) error
	// Append opens the end of a file, creating it if need be. It takes the file
	// over from an earlier writer that never closed it.
	Append(ctx context.Context, path string) (Appender, error)
	// Rename is atomic. Without replace it fails with fs.ErrExist if to is taken.
	Rename(ctx context.Context, from, to string, replace bool) error
	SetModTime(ctx context.Context, path string, t time.Time) error
	// Open's context also governs the reads.
	Open(ctx context.Context, path string, offset int64) (io.ReadCloser, error)
	Stat(ctx context.Context, path string) (fs.FileInfo, error)
	// List returns a directory's entries in any order.
	List(ctx context.Context, path string) ([]fs.FileInfo, error)
	// Remove succeeds if the path is missing. Unless recursive, it fails with
	// syscall.ENOTEMPTY on a directory that has entries.
	Remove(ctx context.Context, path string, recursive bool) error
	Close() error
}

// An Appender adds to one file. It is for one goroutine at a time. After a
// failed Append any prefix of the data may have landed: Abandon it, and learn
// the true size from a new one.
type Appender interface {
	Size() int64
	// Append returns once readers can see all of r.
	Append(ctx context.Context, r io.Reader) error
	Close(ctx context.Context) error
	// Abandon frees the Appender without a word to the store.
	Abandon()
}

var (
	// ErrQuota reports that the store has no room for this user.
	ErrQuota = errors.New("quota exceeded")
	// ErrLogin reports missing, expired or refused credentials.
	ErrLogin = errors.New("cannot log in")
)

// Permanent reports whether an error will last until a person acts.
func Permanent(err error) bool {
	for _, kind := range []error{
		ErrQuota, ErrLogin, errors.ErrUnsupported, fs.ErrPermission, fs.ErrInvalid,
		syscall.EDQUOT, syscall.ENOSPC, syscall.EROFS, syscall.EFBIG,
		syscall.ENOTDIR, syscall.EISDIR, syscall.ENAMETOOLONG,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// IdleAppender is how long a file with nothing to add is held open. In HDFS an
// open file costs a lease, and a thread on each of its DataNodes.
const IdleAppender = time.Minute
