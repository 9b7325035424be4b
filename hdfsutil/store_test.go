package hdfsutil

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

func openStore(t testing.TB, location string) Store {
	t.Helper()
	s, err := Open(t.Context(), location)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestLocalStore(t *testing.T) { testStore(t, openStore(t, filepath.Join(t.TempDir(), "runs"))) }

func TestLocalLocations(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for location, want := range map[string]string{
		"runs/":                 dir + "/runs",
		"./a:b":                 dir + "/a:b",
		"run-12:30":             dir + "/run-12:30",
		"/x/a%20b":              "/x/a%20b",
		"file:///x/a%20b":       "/x/a b",
		"FILE://localhost/x/5%": "/x/5%",
		"file:/x":               "/x",
	} {
		s := openStore(t, location)
		if got, ok := s.LocalPath(""); !ok || got != want || s.URI(".") != want {
			t.Errorf("%s opened %s, want %s", location, got, want)
		}
	}
	wantList(t, openStore(t, dir), "")
}

func TestBadLocations(t *testing.T) {
	for location, want := range map[string]string{
		"s3://bucket/x":   "use a local path",
		"file://tmp/runs": "three slashes",
		"":                "empty",
	} {
		wantSays(t, second(Open(t.Context(), location)), want)
	}
}

func TestLocalFilesFollowTheUmask(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o002))
	must(t, openStore(t, dir).Put(t.Context(), "d/f", strings.NewReader("x")))
	for name, want := range map[string]os.FileMode{"d": 0o775, "d/f": 0o664} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want mode %v", name, info, err, want)
		}
	}
}

// breakingStore calls broken for each reader that it opens, and cuts the reader off if that says so.
type breakingStore struct {
	Store
	broken func() bool
}

func (s breakingStore) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	if s.broken() {
		return io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), nil
	}
	return s.Store.Open(ctx, name, offset)
}

func TestReadFileStartsAgainOnlyForANewVersion(t *testing.T) {
	dir, replaced := t.TempDir(), 0
	s := openStore(t, dir)
	got, err := ReadFile(t.Context(), breakingStore{s, func() bool {
		replaced++
		write(t, dir, "f", fmt.Sprint("version ", replaced))
		must(t, os.Chtimes(filepath.Join(dir, "f"), time.Time{}, time.Unix(int64(replaced), 0)))
		return replaced < 4
	}}, "f", 100)
	if err != nil || string(got) != "version 4" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = ReadFile(t.Context(), breakingStore{s, func() bool { return true }}, "f", 100)
	wantIs(t, err, io.ErrUnexpectedEOF)
}
