package doctor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"muster/internal/console"
)

const (
	maxHeld = 2000
	// rescueSuffix ends the name of an old checkpoint whose own name has been taken by a new file.
	rescueSuffix = ".before-doctor"
)

// A heldFile is an old checkpoint that stays open while the command runs, in whatever language that is written.
// With a lease, the kernel blocks a process that opens the file for writing, before anything has changed.
// If the file is removed or replaced, the descriptor still leads to its content.
type heldFile struct {
	*os.File
	info     fs.FileInfo
	hasLease bool // Only a file's owner and root get one, and some network filesystems give none.
}

type heldFiles []heldFile

// hold leaves out what it cannot open. It takes at most half of the descriptors that this process may have.
func hold(paths []string, log *logrus.Logger) (held heldFiles) {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // It cannot fail for this resource.
	most := int(min(limit.Cur/2, maxHeld))
	if len(paths) > most {
		log.Warnf("doctor can watch only %d old files. It cannot keep the command from changing the others, such as %s",
			most, console.Quote(paths[most]))
	}
	for _, path := range paths[:min(len(paths), most)] {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
		held = append(held, heldFile{File: file, info: info, hasLease: err == nil})
	}
	return held
}

// threat gives an error if a process waits to write to one of the files, or if one has lost its name.
func (held heldFiles) threat() error {
	for _, f := range held {
		if f.hasWaitingWriter() || f.isDisplaced() {
			return fmt.Errorf("doctor stopped the command, because the old file %s was being changed.\n"+
				"That may be a checkpoint. Move it away for now, or have the command save to a new path.\n"+
				"If the command only reads it, have it open the file read-only",
				console.Quote(f.Name()))
		}
	}
	return nil
}

// release puts back what has been removed or replaced. The command must have ended.
func (held heldFiles) release() (err error) {
	for _, f := range held {
		if f.isDisplaced() {
			err = errors.Join(err, f.rescue())
		}
		_ = f.Close() // It was only read.
	}
	return err
}

func (f heldFile) hasWaitingWriter() bool {
	if !f.hasLease {
		return false
	}
	lease, err := unix.FcntlInt(f.Fd(), unix.F_GETLEASE, 0)
	return err == nil && lease == unix.F_UNLCK
}

func (f heldFile) isDisplaced() bool {
	now, err := os.Stat(f.Name())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, f.info)
}

// rescue overwrites nothing, since a new file of that name may be from another of the user's jobs.
// The error says where the old file is, if that is not where it was.
func (f heldFile) rescue() error {
	target := f.Name()
	for exists(target) {
		target += rescueSuffix
	}
	if err := f.copyTo(target); err != nil {
		return fmt.Errorf("%s was removed, and doctor cannot put it back: %w", console.Quote(f.Name()), err)
	}
	if target != f.Name() {
		return fmt.Errorf("%s was replaced, and the old file is now %s", console.Quote(f.Name()), console.Quote(target))
	}
	return nil
}

func (f heldFile) copyTo(target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	copied, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, f.File)
	return errors.Join(err, copied.Close(), os.Chtimes(target, f.info.ModTime(), f.info.ModTime()))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
