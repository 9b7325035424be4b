package hdfsutil

import (
	"context"

	"github.com/sirupsen/logrus"

	"muster/internal/blob"
	"muster/internal/spool"
)

// This file keeps the released names of what is not particular to HDFS. muster
// itself uses internal/blob and internal/spool.

type (
	// A Store is a tree of files.
	Store = blob.Store
	// A Spool stages a run's output on local disk and ships it in the background.
	Spool = spool.Spool
	// SpoolOptions configures NewSpool.
	SpoolOptions spool.Options
	// A Log is an append-only file on its way to the store.
	Log = spool.Log
	// A Mirror keeps a local directory in step with one in the store.
	Mirror = spool.Mirror
	// MirrorOptions configures Spool.Mirror.
	MirrorOptions = spool.MirrorOptions
)

// Sub returns a view of s below dir. Closing the view does nothing.
func Sub(s Store, dir string) Store { return blob.Sub(s, dir) }

// Login says who the store's user is, and by which credentials.
func Login(s Store) string { return blob.Login(s) }

// ReadFile returns a whole file, or an error if it holds more than limit bytes.
func ReadFile(ctx context.Context, s Store, name string, limit int64) ([]byte, error) {
	return blob.ReadFile(ctx, s, name, limit)
}

// NewSpool starts shipping to run.
func NewSpool(run Store, o SpoolOptions) *Spool { return spool.New(run, spool.Options(o)) }

// Sync finishes the upload of a spool that was kept, and then removes it.
func Sync(ctx context.Context, dir string, log logrus.FieldLogger) error {
	return spool.Sync(ctx, dir, Open, log)
}
