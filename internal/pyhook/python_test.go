//go:build real

package pyhook

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/testenv"
)

// pythons gives the oldest Python that the hook works on, and a recent one.
func pythons(t *testing.T) []string {
	return []string{testenv.Tool(t, "oldpython", "python"), testenv.Tool(t, "torch", "python")}
}

func command(env []string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = slices.Concat(env, testenv.NoMetadata)
	return cmd
}

// run gives all that a command prints, and fails the test unless it succeeds.
func run(t *testing.T, env []string, argv ...string) string {
	t.Helper()
	output, err := command(env, argv...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

// library makes a directory of modules, and gives the variable that finds them.
func library(t *testing.T, files map[string]string) []string {
	t.Helper()
	dir := t.TempDir()
	for name, source := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(source), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return []string{"PYTHONPATH=" + dir}
}

func lastStep(w *Watcher) checkpoint.Step {
	recent := append([]checkpoint.Step{{}}, w.Steps().Recent...)
	return recent[len(recent)-1]
}

func TestTheHooksOwnTests(t *testing.T) {
	for _, module := range []string{"test_hook", "test_threads"} {
		// Beside its source, the file would import that and not the installed hook.
		source, err := os.ReadFile("python/" + module + ".py")
		if err != nil {
			t.Fatal(err)
		}
		for _, python := range pythons(t) {
			env := newWatcher(t, 1).Environment(library(t, map[string]string{module + ".py": string(source)}), 0)
			output := run(t, env, python, "-m", "unittest", module)
			if !strings.Contains(output, "OK") || strings.Contains(output, "Ran 0") {
				t.Error(output)
			}
		}
	}
}

func TestPythonStartsTheSameWithTheHook(t *testing.T) {
	const program = `import sys, threading
print(sys.path, getattr(sys.modules.get("sitecustomize"), "mine", None), threading.active_count())`
	python2 := testenv.Tool(t, "oldpython", "python2")
	for name, c := range map[string]struct{ sitecustomize, want string }{
		"none of the user's": {"", "None"},
		"the user's own":     {"mine = 'it ran'", "it ran"},
		"one that fails":     {"raise ValueError('it failed')", "sitecustomize"},
	} {
		files := map[string]string{"other.py": ""}
		if c.sitecustomize != "" {
			files["sitecustomize.py"] = c.sitecustomize
		}
		env := library(t, files)
		for _, python := range append(pythons(t), python2) {
			w := newWatcher(t, 1)
			without := run(t, env, python, "-c", program)
			with := run(t, w.Environment(env, 0), python, "-c", program)
			if with != without || !strings.Contains(with, c.want) {
				t.Errorf("%s, %s:\n%s\nWithout the hook:\n%s", name, python, with, without)
			}
			failures := fmt.Sprint(w.NewFailures())
			if strings.Contains(failures, "3.8 or later") != (python == python2) {
				t.Errorf("%s, %s: the failures are %s", name, python, failures)
			}
		}
	}
}

// oldKeras is as much of Keras as the hook touches.
var oldKeras = map[string]string{
	"keras/__init__.py":  "from . import callbacks\nstep = callbacks.CallbackList().on_train_batch_end",
	"keras/callbacks.py": "class CallbackList:\n def on_train_batch_end(self): pass",
}

func TestPythonsThatRunInTurnCountOn(t *testing.T) {
	w := newWatcher(t, 1)
	env := w.Environment(library(t, oldKeras), 0)
	for i, python := range pythons(t) {
		before := now()
		run(t, env, python, "-c", "import keras\nfor _ in range(5000): keras.step()")
		last := lastStep(w)
		inTime := before <= last.Time && last.Time <= now()
		if last.Number != int64(5000*(i+1)) || !inTime || w.Steps().Slowest != last.Time {
			t.Errorf("after %s the last step is %+v, and the slowest %d", python, last, w.Steps().Slowest)
		}
	}
	writeProgress(t, w, 0, "3", now())
	if lastStep(w).Number != 3 {
		t.Error("the progress file does not win")
	}
}

func TestAPythonThatSkipsTheHookJustRuns(t *testing.T) {
	w := newWatcher(t, 1)
	env := library(t, oldKeras)
	program := "import sys; sys.path.append(sys.argv[1]); import keras; keras.step()"
	for _, flag := range []string{"-I", "-E", "-S"} {
		output := run(t, w.Environment(env, 0), pythons(t)[0], flag, "-c", program, env[0][len("PYTHONPATH="):])
		if output != "" || lastStep(w).Number != 0 {
			t.Errorf("%s: %q, step %d", flag, output, lastStep(w).Number)
		}
	}
}

func TestTheHookWorksUnderAnothersAndAfterTheUsersImports(t *testing.T) {
	files := map[string]string{"sitecustomize.py": "import keras.callbacks"}
	files["keras/callbacks.py"] = oldKeras["keras/callbacks.py"]
	outer := newWatcher(t, 1)
	inner := newWatcher(t, 1)
	env := inner.Environment(outer.Environment(library(t, files), 0), 0)
	run(t, env, pythons(t)[0], "-c", "import keras; keras.callbacks.CallbackList().on_train_batch_end()")
	if lastStep(inner).Number != 1 || lastStep(outer).Number != 0 {
		t.Errorf("the inner has %+v, and the outer %+v", inner.Steps(), outer.Steps())
	}
}

// startStepper starts a Python that makes a step whenever step is called.
func startStepper(t *testing.T, env []string) (step, kill func()) {
	cmd := command(env, pythons(t)[0], "-uc", "import keras, sys\nfor _ in sys.stdin: keras.step(); print()")
	in, _ := cmd.StdinPipe() // Start reports any shortage of pipes too.
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	answers := bufio.NewReader(out)
	return func() {
		_, _ = io.WriteString(in, "\n") // The read fails too.
		if _, err := answers.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}, kill
}

func TestAChildThatWasKilledHoldsItsPeersBackOnlyForAWhile(t *testing.T) {
	w := newWatcher(t, 1)
	env := w.Environment(library(t, oldKeras), 0)
	survivor, _ := startStepper(t, env)
	victim, kill := startStepper(t, env)
	survivor()
	victim()
	victimsStep := now()
	for lastStep(w).Time <= victimsStep {
		survivor()
	}
	if w.Steps().Slowest > victimsStep {
		t.Fatal("a child that lives was passed over")
	}
	kill()
	killed := now()
	w.Steps()
	for deadline := killed + 60*second; w.Steps().Slowest <= victimsStep; survivor() {
		if now() > deadline {
			t.Fatal("the dead child still counts")
		}
		time.Sleep(20 * time.Millisecond)
	}
	if waited := w.Steps().Slowest - killed; waited < int64(outlivedAfter) {
		t.Errorf("the dead child was passed over after %d ns", waited)
	}
}
