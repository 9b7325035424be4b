package spool

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"muster/internal/blob"
	"muster/internal/retryworker"
)

// Workers is the group that ships to the spool's store.
func (s *Spool) Workers() *retryworker.Group { return s.workers }

// Reserve makes a directory in the spool for the caller's notes on an output
// directory. Until Unreserve, Close keeps the spool and Sync calls its Finisher.
func (s *Spool) Reserve() (home string, err error) {
	if s.dir == "" {
		return "", errNoDirectory
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	home = filepath.Join(s.dir, fmt.Sprintf("%s%08d", outputPrefix, s.serial))
	if err = os.MkdirAll(home, 0o700); err == nil {
		s.outputs[home] = true
	}
	return home, err
}

// Unreserve says that the output directory is stored.
func (s *Spool) Unreserve(home string) {
	_ = RemoveAll(home) // What stays goes with the spool's directory.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.outputs, home)
}

// A Finisher stores the output directory that was reserved at home.
type Finisher func(ctx context.Context, run blob.Store, s *Spool, home string) error

// MarkJob says which job the spool serves, so that a survivor ships it if its process is killed.
func (s *Spool) MarkJob(instance string) {
	if s.dir != "" {
		_ = os.WriteFile(filepath.Join(s.dir, jobFile), []byte(instance), 0o600) // `muster sync` needs no mark.
	}
}

// Siblings lists the other spools of a job beside this one. Those in use are among them.
func (s *Spool) Siblings(instance string) (dirs []string) {
	if s.dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Dir(s.dir))
	for _, e := range entries {
		if dir := filepath.Join(filepath.Dir(s.dir), e.Name()); e.IsDir() && strings.HasPrefix(e.Name(), dirPrefix) && dir != s.dir && isOurs(e) {
			if job, _ := os.ReadFile(filepath.Join(dir, jobFile)); len(job) > 0 && string(job) == instance {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func isOurs(e fs.DirEntry) bool {
	info, err := e.Info()
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
