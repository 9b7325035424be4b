package hdfsutil

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"muster/hdfsutil/internal/local"
)

// Open returns the store at a location: a local path, or a URI of the scheme
// file, hdfs, viewfs, webhdfs or swebhdfs. "hdfs:///path" is on the default file
// system, and "hdfs:path" below the user's home there. Hadoop's configuration
// and the credentials come from the environment. Open creates nothing, and
// contacts no NameNode yet.
func Open(ctx context.Context, location string) (Store, error) {
	scheme, rest := splitScheme(location)
	switch scheme {
	case "":
		return openLocal(location)
	case "file":
		return openFileURI(location, rest)
	case "hdfs", "viewfs", "webhdfs", "swebhdfs":
		s, err := openHadoop(ctx, scheme, rest)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", location, err)
		}
		return s, nil
	default:
		return nil, fmt.Errorf("%s: muster cannot store to %s://; use a local path (a mounted bucket will do), hdfs://, viewfs://, webhdfs:// or swebhdfs://", location, scheme)
	}
}

// splitScheme takes "name:" for a scheme only if muster knows it or "//"
// follows, because a local path may hold a colon.
func splitScheme(location string) (scheme, rest string) {
	scheme, rest, found := strings.Cut(location, ":")
	if !found || scheme == "" || strings.Contains(scheme, "/") {
		return "", location
	}
	scheme = strings.ToLower(scheme)
	switch scheme {
	case "file", "hdfs", "viewfs", "webhdfs", "swebhdfs":
		return scheme, rest
	}
	if strings.HasPrefix(rest, "//") {
		return scheme, rest
	}
	return "", location
}

// splitAuthority splits what follows a scheme's colon.
func splitAuthority(rest string) (authority, dir string) {
	rest, found := strings.CutPrefix(rest, "//")
	if !found {
		return "", rest
	}
	authority, dir, _ = strings.Cut(rest, "/")
	return authority, "/" + dir
}

func openFileURI(location, rest string) (Store, error) {
	host, dir := splitAuthority(rest)
	if host != "" && host != "localhost" {
		return nil, fmt.Errorf("%s names the host %q; write file:///PATH with three slashes, or a plain path", location, host)
	}
	if decoded, err := url.PathUnescape(dir); err == nil {
		dir = decoded
	}
	return openLocal(dir)
}

func openLocal(dir string) (Store, error) {
	if dir == "" {
		return nil, errors.New("the store's location is empty; give a directory or an hdfs:// URI")
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", dir, err)
	}
	return newStore(local.FS{}, "", root, fmt.Sprintf("local user id %d", os.Geteuid())), nil
}
