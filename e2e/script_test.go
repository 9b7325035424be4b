package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"muster/internal/testenv"
)

// TestScripts runs testdata/script: tests that read like a terminal.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(testenv.Root(), "testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, baseEnvironment(env.WorkDir)...), "ROOT="+testenv.Root())
			findings := filepath.Join(env.WorkDir, ".findings")
			env.Defer(func() {
				names, _ := filepath.Glob(findings + "/*")
				for _, name := range names {
					finding, _ := os.ReadFile(name)
					t.Errorf("%s:\n%s", name, finding)
				}
			})
			return errors.Join(os.Mkdir(findings, 0o777), os.Mkdir(filepath.Join(env.WorkDir, "tmp"), 0o777))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "json": jsonField},
	})
}

// exits CODE PROGRAM ARG... runs a program and checks its exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// json FILE PATH VALUE [PATH VALUE]... checks fields such as tasks.0.status.
// A string is compared as it is, anything else as JSON.
func jsonField(ts *testscript.TestScript, _ bool, args []string) {
	var document any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &document))
	for pairs := args[1:]; len(pairs) > 0; pairs = pairs[2:] {
		value := document
		for key := range strings.SplitSeq(pairs[0], ".") {
			if list, ok := value.([]any); ok {
				value = nil
				if i, err := strconv.Atoi(key); err == nil && i < len(list) {
					value = list[i]
				}
			} else {
				object, _ := value.(map[string]any)
				value = object[key]
			}
		}
		got, isString := value.(string)
		if !isString {
			encoded, _ := json.Marshal(value)
			got = string(encoded)
		}
		if got != pairs[1] {
			ts.Fatalf("%s is %s, want %s, in\n%s", pairs[0], got, pairs[1], ts.ReadFile(args[0]))
		}
	}
}
