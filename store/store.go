// Package store opens a store by its location. It is the one package that knows
// every kind of store; all others use the interface in internal/blob.
package store

import (
	"context"

	"muster/hdfsutil"
	"muster/internal/blob"
)

// Open returns the store at a local path, or at a URI of the scheme file, hdfs,
// viewfs, webhdfs or swebhdfs. It creates nothing and contacts no server yet.
func Open(ctx context.Context, location string) (blob.Store, error) {
	if scheme, _ := blob.SplitScheme(location); scheme == "" || scheme == "file" {
		return blob.OpenLocal(location)
	}
	return hdfsutil.Open(ctx, location)
}
