package hdfsutil

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

// testStore is the contract of every store. s must not exist yet.
func testStore(t *testing.T, s Store) {
	for name, test := range map[string]func(*testing.T, Store){
		"missing":   testMissing,
		"create":    testCreate,
		"claim":     testClaim,
		"put":       testPut,
		"atomic":    testAtomicPut,
		"offsets":   testOffsets,
		"list":      testListAndRemove,
		"odd names": testOddNames,
		"append":    testAppend,
		"takeover":  testTakeover,
		"rename":    testRename,
		"cancelled": testCancelled,
	} {
		t.Run(name, func(t *testing.T) { test(t, Sub(s, name)) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
}

func wantSays(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

func wantStored(t testing.TB, s Store, name, want string) {
	t.Helper()
	got, err := ReadFile(t.Context(), s, name, 1<<30)
	must(t, err)
	if string(got) != want {
		t.Fatalf("%s holds %d bytes, %.80q; want %d bytes, %.80q", name, len(got), got, len(want), want)
	}
}

func wantList(t testing.TB, s Store, dir string, want ...string) {
	t.Helper()
	infos, err := s.List(t.Context(), dir)
	must(t, err)
	var got []string
	for _, info := range infos {
		got = append(got, info.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s lists %q, want %q", dir, got, want)
	}
}

func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return string(data)
}

func second[T any](_ T, err error) error { return err }

func testMissing(t *testing.T, s Store) {
	ctx := t.Context()
	wantIs(t, second(s.Stat(ctx, "x")), fs.ErrNotExist)
	wantIs(t, second(s.Open(ctx, "x", 0)), fs.ErrNotExist)
	wantIs(t, second(s.List(ctx, "x")), fs.ErrNotExist)
	must(t, s.Remove(ctx, "x"))
	wantIs(t, second(s.Stat(ctx, "")), fs.ErrNotExist)
	wantIs(t, s.Remove(ctx, "a/../../x"), fs.ErrInvalid)
	wantIs(t, Sub(s, "..").MkdirAll(ctx, "x"), fs.ErrInvalid)
}

func testCreate(t *testing.T, s Store) {
	ctx := t.Context()
	must(t, s.Create(ctx, "a/b/c", []byte("first")))
	wantIs(t, s.Create(ctx, "a/b/c", []byte("second")), fs.ErrExist)
	wantIs(t, s.Create(ctx, "a/b", nil), fs.ErrExist)
	wantIs(t, s.Create(ctx, "a/b/c/d", nil), syscall.ENOTDIR)
	wantIs(t, s.MkdirAll(ctx, "a/b/c"), syscall.ENOTDIR)
	wantStored(t, s, "a/b/c", "first")
	must(t, s.Create(ctx, "empty", nil))
	wantStored(t, s, "empty", "")
	wantSays(t, second(ReadFile(ctx, s, "a/b/c", 4)), "limit of 4 bytes")
	wantIs(t, second(ReadFile(ctx, s, "a/b", 4)), syscall.EISDIR)
	wantIs(t, second(s.List(ctx, "empty")), syscall.ENOTDIR)
}

func testClaim(t *testing.T, s Store) {
	errs := make([]error, 8)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = s.Create(t.Context(), "run.1/claim", []byte(strconv.Itoa(i))) })
	}
	group.Wait()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if i != winner {
			wantIs(t, err, fs.ErrExist)
		}
	}
	wantStored(t, s, "run.1/claim", strconv.Itoa(winner))
}

func testPut(t *testing.T, s Store) {
	ctx, big := t.Context(), noise(2<<20+17)
	must(t, s.Put(ctx, "d/f", strings.NewReader("old")))
	must(t, s.Put(ctx, "d/f", iotest.HalfReader(strings.NewReader(big))))
	broken := errors.New("broken source")
	wantIs(t, s.Put(ctx, "d/f", io.MultiReader(strings.NewReader("new"), iotest.ErrReader(broken))), broken)
	wantStored(t, s, "d/f", big)
	wantList(t, s, "d", "f")
	info, err := s.Stat(ctx, "d/f")
	must(t, err)
	if info.Name() != "f" || info.Size() != int64(len(big)) || !info.Mode().IsRegular() || time.Since(info.ModTime()).Abs() > time.Hour {
		t.Fatalf("Stat gave %s", fs.FormatFileInfo(info))
	}
}

func testAtomicPut(t *testing.T, s Store) {
	ctx := t.Context()
	versions := []string{strings.Repeat("a", 100_000), "b"}
	must(t, s.Put(ctx, "f", strings.NewReader(versions[1])))
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 12 && err == nil; i++ {
			err = s.Put(ctx, "f", strings.NewReader(versions[i%2]))
		}
		done <- err
	}()
	for len(done) == 0 {
		if got, err := ReadFile(ctx, s, "f", 1<<20); err != nil || !slices.Contains(versions, string(got)) {
			t.Errorf("a reader saw %d bytes and error %v", len(got), err)
			break
		}
	}
	must(t, <-done)
}

func testOffsets(t *testing.T, s Store) {
	ctx, data := t.Context(), noise(1<<20+1000)
	must(t, s.Create(ctx, "f", []byte(data)))
	for _, offset := range []int{0, 1, 513, 1 << 20, len(data) - 1, len(data), len(data) + 5} {
		r, err := s.Open(ctx, "f", int64(offset))
		must(t, err)
		got, err := io.ReadAll(r)
		must(t, errors.Join(err, r.Close()))
		if string(got) != data[min(offset, len(data)):] {
			t.Fatalf("from offset %d came %d wrong bytes", offset, len(got))
		}
	}
	wantIs(t, second(s.Open(ctx, "f", -1)), fs.ErrInvalid)
}

func testListAndRemove(t *testing.T, s Store) {
	ctx := t.Context()
	for _, name := range []string{"b", "é", "a/x/y", "B"} {
		must(t, s.Create(ctx, name, nil))
	}
	must(t, s.MkdirAll(ctx, "c/d"))
	must(t, s.MkdirAll(ctx, "c/d"))
	wantList(t, s, ".", "B", "a", "b", "c", "é")
	wantList(t, s, "c/d")
	wantIs(t, s.view().fs.Remove(ctx, s.view().root+"/a", false), syscall.ENOTEMPTY)
	must(t, s.Remove(ctx, "a"))
	must(t, s.Close()) // A view's Close leaves its parent open.
	wantList(t, s, "", "B", "b", "c", "é")
}

func testOddNames(t *testing.T, s Store) {
	ctx := t.Context()
	for _, name := range []string{"lr=0.1&opt=a%2Fb", "two words", "100% #1?", "学習 ü", "a+b;c,[d]*{e}\\'\""} {
		must(t, s.Put(ctx, name+"/"+name, strings.NewReader(name)))
		again, err := Open(ctx, s.URI(name))
		must(t, err)
		wantList(t, again, "", name)
		wantStored(t, again, name, name)
		must(t, again.Close())
	}
}

func testAppend(t *testing.T, s Store) {
	ctx, files, path := t.Context(), s.view().fs, s.view().root+"/d/log"
	want := ""
	for _, pieces := range [][]string{{}, {"one\n", noise(700)}, {noise(1<<20 + 5), "last"}} {
		a, err := files.Append(ctx, path)
		must(t, err)
		for _, piece := range pieces {
			if a.Size() != int64(len(want)) {
				t.Fatalf("Size is %d, want %d", a.Size(), len(want))
			}
			must(t, a.Append(ctx, strings.NewReader(piece)))
			want += piece
			wantStored(t, s, "d/log", want)
			if info, err := s.Stat(ctx, "d/log"); err != nil || info.Size() != int64(len(want)) {
				t.Fatalf("Stat of a growing file gave %v, %v; want %d bytes", info, err, len(want))
			}
		}
		must(t, a.Close(ctx))
		wantStored(t, s, "d/log", want)
	}
}

func testTakeover(t *testing.T, s Store) {
	ctx, files, path := t.Context(), s.view().fs, s.view().root+"/log"
	dead, err := files.Append(ctx, path)
	must(t, err)
	must(t, dead.Append(ctx, strings.NewReader("before ")))
	dead.Abandon()
	heir, err := files.Append(ctx, path)
	must(t, err)
	if heir.Size() != 7 {
		t.Fatalf("Size is %d, want 7", heir.Size())
	}
	must(t, errors.Join(heir.Append(ctx, strings.NewReader("after")), heir.Close(ctx)))
	wantStored(t, s, "log", "before after")
}

func testRename(t *testing.T, s Store) {
	ctx, files, root := t.Context(), s.view().fs, s.view().root
	must(t, errors.Join(s.Create(ctx, "a", []byte("a")), s.Create(ctx, "b", []byte("b"))))
	then := time.UnixMilli(1_600_000_000_123)
	must(t, files.SetModTime(ctx, root+"/a", then))
	wantIs(t, files.Rename(ctx, root+"/a", root+"/b", false), fs.ErrExist)
	wantStored(t, s, "b", "b")
	must(t, files.Rename(ctx, root+"/a", root+"/c", false))
	must(t, files.Rename(ctx, root+"/c", root+"/b", true))
	wantList(t, s, "", "b")
	wantStored(t, s, "b", "a")
	if info, err := s.Stat(ctx, "b"); err != nil || !info.ModTime().Equal(then) {
		t.Fatalf("Stat gave %v, %v; want the time %v", info, err, then)
	}
}

func testCancelled(t *testing.T, s Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantIs(t, s.Put(ctx, "f", bytes.NewReader(nil)), context.Canceled)
	wantIs(t, second(s.Stat(t.Context(), "f")), fs.ErrNotExist)
}
