package storetest

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"muster/internal/blob"
)

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantIs checks the kind of an error.
func WantIs(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
}

// WantSays checks the words of an error.
func WantSays(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

// WantStored checks the content of a stored file.
func WantStored(t testing.TB, s blob.Store, name, want string) {
	t.Helper()
	got, err := blob.ReadFile(t.Context(), s, name, 1<<30)
	Must(t, err)
	if string(got) != want {
		t.Fatalf("%s holds %d bytes, %.80q; want %d bytes, %.80q", name, len(got), got, len(want), want)
	}
}

// WantList checks the names in a stored directory.
func WantList(t testing.TB, s blob.Store, dir string, want ...string) {
	t.Helper()
	infos, err := s.List(t.Context(), dir)
	Must(t, err)
	var got []string
	for _, info := range infos {
		got = append(got, info.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s lists %q, want %q", dir, got, want)
	}
}

// Noise returns n bytes that look random, and are the same each time.
func Noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return string(data)
}

func second[T any](_ T, err error) error { return err }

// Write makes a local file and its parents.
func Write(t testing.TB, dir, name, content string) {
	t.Helper()
	file := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
	Must(t, os.WriteFile(file, []byte(content), 0o644))
	// Inside a synctest bubble the kernel's clock is not the test's.
	Must(t, os.Chtimes(file, time.Time{}, time.Now()))
}

// Tree returns the regular files below a directory.
func Tree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, err := os.ReadFile(path)
			Must(t, err)
			files[strings.TrimPrefix(path, dir+"/")] = string(data)
		}
		return nil
	})
	return files
}

// WantTree checks the regular files below a local directory.
func WantTree(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := Tree(t, dir); !maps.Equal(got, want) {
		t.Fatalf("%s holds %.40q, want %.40q", dir, got, want)
	}
}

// TimesSaid counts the messages that hold part.
func TimesSaid(said *logtest.Hook, part string) int {
	n := 0
	for _, entry := range said.AllEntries() {
		if strings.Contains(entry.Message, part) {
			n++
		}
	}
	return n
}
