package proctree

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"muster/internal/host/environ"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// ExecError says why a program could not be executed.
type ExecError struct {
	Code    int // As in a shell: 127 if it was not found, else 126.
	message string
}

func (e *ExecError) Error() string { return e.message }

// notFound is the error for a program that does not exist.
func notFound(format string, args ...any) error {
	return &ExecError{Code: 127, message: fmt.Sprintf(format, args...)}
}

// cannotRun is the error for a program that exists and cannot be executed.
func cannotRun(name, why string) error {
	return &ExecError{Code: 126, message: fmt.Sprintf("cannot run %q: %s", name, why)}
}

// LookPath finds a program as a shell with the environment env would.
func LookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, executable(name)
	}
	search, ok := environ.Lookup(env, "PATH")
	if !ok {
		search = defaultPath
	}
	var denied error
	for _, dir := range filepath.SplitList(search) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		denied = executable(path)
		if denied == nil {
			return path, nil
		}
	}
	if denied != nil {
		return "", denied
	}
	return "", notFound("command %q not found in PATH.\n%s", name, adviceForMissing(name))
}

func adviceForMissing(name string) string {
	info, err := os.Stat(name)
	isHere := err == nil && !info.IsDir()
	isPython := filepath.Ext(name) == ".py"
	switch {
	case strings.ContainsAny(name, " \t"):
		return "muster runs no shell: pass the words separately, or use sh -c '...'."
	case strings.Contains(name, "="):
		return "muster runs no shell: to set a variable, put --env NAME=VALUE before --."
	case strings.IndexAny(name, "–—") == 0:
		return "It begins with a long dash. A flag begins with two hyphens."
	case isPython && isHere, name == "-m":
		return "Put python before it."
	case isPython:
		return "The working directory has no such file either. Check its name."
	case isHere:
		return fmt.Sprintf("For the file in this directory, write ./%s.", name)
	}
	return "Install it, or give its full path."
}

// executable gives an *ExecError unless path can be executed.
func executable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		return notFound("command %q not found.\nCheck the path, and that the file was shipped to this host.", path)
	case err != nil:
		return cannotRun(path, fmt.Sprintf("%v.\nCheck the permissions on its directories.", errors.Unwrap(err)))
	case info.IsDir():
		return cannotRun(path, "it is a directory.\nName the program inside it.")
	case unix.Access(path, unix.X_OK) != nil:
		return cannotRun(path,
			"permission denied.\nMake it executable with chmod +x, or put its interpreter before it.")
	}
	return nil
}

// execFailure explains an error from execve on a file that was found.
func execFailure(name, path string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOENT):
		if _, statErr := os.Stat(path); statErr != nil {
			return executable(path)
		}
		return notFound("cannot run %q: its interpreter or loader was not found.\n"+
			"Check its #! line, and that it has no Windows line endings.", name)
	case errors.Is(err, syscall.ENOEXEC):
		return cannotRun(name, "it is not a program for this machine.\n"+
			"If it is a script, add a #! line or put its interpreter before it.")
	}
	return cannotRun(name, err.Error()+".")
}

// Interpreted puts Python before a command that is written as for torchrun: a
// script, or -m and a module.
func Interpreted(argv, env []string) []string {
	if len(argv) == 0 {
		return argv
	}
	_, err := os.Stat(argv[0])
	isScript := err == nil && filepath.Ext(argv[0]) == ".py"
	if !isScript && argv[0] != "-m" {
		return argv
	}
	python := "python"
	if _, err := LookPath(python, env); err != nil {
		python = "python3"
	}
	return append([]string{cmp.Or(environ.Get(env, "PYTHON_EXEC"), python)}, argv...)
}
