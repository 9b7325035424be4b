//go:build real

package e2e

import (
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"muster/internal/run/record"
	"muster/internal/testenv/buckets"
)

var everyStore = flag.Bool("every-store", false, "kill each framework's hosts on every store, rather than on one")

// pacing lets a test hold an unchanged trainer at a step: the pause that the
// examples make at each one lasts until the file allowed.<attempt> has a higher number.
const pacing = `import os, time
real, steps = time.sleep, 0
def sleep(seconds):
    global steps
    if seconds != 0.0123:
        return real(seconds)
    steps += 1
    attempt = os.environ["MUSTER_ATTEMPT"]
    while os.path.exists(f"allowed.{attempt}") and steps > int(open(f"allowed.{attempt}").read() or 0):
        open(f"held.{attempt}.{os.environ['RANK']}", "w").close()
        real(0.01)
time.sleep = sleep
`

// Each trains 16 steps and saves every 4. Its lead's host dies during the second
// save, and after the restart just after another.
func TestFrameworksEndWithTheWeightsOfARunThatNeverDied(t *testing.T) {
	for _, c := range []struct {
		component, example string
		secondSave         string // The first name of it to appear.
		store              string // The one that it has without -every-store.
		resumeWith         string
		isWarm             bool // The rank that survives is parked for both restarts.
	}{
		{"trainers", "huggingface_trainer.py", "checkpoint-8/*", "MinIO", "", true},
		{"trainers", "lightning_trainer.py", "lightning_logs/*/checkpoints/epoch=1*", "directory", "", true},
		{"trainers", "pytorch_sharded.py", "step-8/*", "HDFS", "", true},
		{"torch", "pytorch_resume_argument.py", "step-8.pt", "MinIO", "--resume {muster.checkpoint}", false},
		{"tensorflow", "tensorflow_allreduce.py", "checkpoints/ckpt-8*", "directory", "", false},
	} {
		command := []string{
			"--resume-with", c.resumeWith,
			"--", "python", exampleProgram(c.example), "--steps", "16", "--save-every", "4", "--step-seconds", "0.0123",
		}
		if c.component != "tensorflow" {
			command = append(command, "--out", "{output_dir}")
		}
		weights := regexp.MustCompile(`weights: \w+`)
		t.Run(c.example, func(t *testing.T) {
			want := weights.FindString(newFrameworkBox(t, c.component).run(0, append([]string{"launch", "--workers", "2"}, command...)...).stdout())
			if want == "" {
				t.Fatal("it printed no weights")
			}
			for _, store := range []string{"HDFS", "MinIO", "directory"} {
				if store != c.store && !*everyStore {
					continue
				}
				t.Run(store, func(t *testing.T) {
					b := newFrameworkBox(t, c.component)
					logdir := b.path("muster-runs")
					switch store {
					case "HDFS":
						logdir = newHDFSRun(b).logdir
					case "MinIO":
						logdir = b.logTo(buckets.Shared(b.t, buckets.MinIO))
					}
					d := deaths{during: c.secondSave, isWarm: c.isWarm}
					if c.component == "torch" { // Only a step spares its first save the long quiet.
						d.stepsAfter = 1
					}
					expectContains(t, dieTwice(b, logdir, d, command), want)
					run := b.shown(logdir)
					hasSteps := c.component != "tensorflow" // That example has a loop of its own.
					if !run.History[2].Resumed || hasSteps && run.Step != 16 {
						t.Errorf("the record is\n%s", record.Encode(run))
					}
				})
			}
		})
	}
}

// deaths says when the lead's host dies.
type deaths struct {
	during     string // The first death comes as soon as this name of the second save appears.
	stepsAfter int    // How many steps training may go on after it has begun a save.
	// saved, unless nil, reports whether the save after the restart has ended, given the output of the other rank.
	saved func(output string) bool
	flags []string // For the server.
	// isWarm parks the other rank, which costs no more imports than its cold starts would. A new lead starts cold.
	isWarm bool
}

// dieTwice gives the lead's output in the third attempt, and then the other rank's in all three.
func dieTwice(b *box, logdir string, d deaths, command []string) string {
	b.write("pacing/sitecustomize.py", pacing)
	b.setenv("PYTHONPATH="+b.path("pacing"), "HF_HUB_OFFLINE=1")
	if d.isWarm {
		b.setenv("MUSTER_WARM_START=on")
	}
	b.write("allowed.1", fmt.Sprint(4+d.stepsAfter))
	b.write("allowed.2", fmt.Sprint(4+d.stepsAfter))
	flags := []string{"--workers", "2", "--max-restarts", "2", "--logdir", logdir, "--sync-interval", "3s"}
	server, address := b.serve(append(flags, d.flags...)...)
	join := func(index int) *proc {
		line := []string{"run", "--join", address, "--standby", "--index", fmt.Sprint(index)}
		if index == 0 {
			line = append(line, "--warm-start", "off")
		}
		return b.onHost("512m", append(line, command...)...)
	}
	awaitParking := func() {
		if d.isWarm {
			b.awaitParked(1)
		}
	}
	lead, other := join(0), join(1)
	lead.awaitThat("the first save", func() bool { return b.exists("held.1.0") })
	server.awaitPoint(logdir, 1000) // Lightning's settings may be a point of their own.
	awaitParking()

	b.write("allowed.1", fmt.Sprint(8+d.stepsAfter))
	patterns := []string{
		fmt.Sprintf("/proc/%d/root%s/muster-run*/%s", lead.pid(), b.path("tmp"), d.during),
		b.path("muster-runs/*/*/*/files/" + d.during),
	}
	for deadline := time.Now().Add(patience); !slices.ContainsFunc(patterns, matches); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			b.t.Fatal("the second save never began")
		}
	}
	lead.killHost()

	lead = join(0)
	lead.awaitThat("a save after the restart", func() bool { return b.exists("held.2.0") })
	if d.saved != nil {
		lead.awaitThat("the end of that save", func() bool { return d.saved(other.stdout()) })
	}
	awaitParking()
	lead.killHost()

	lead = join(0)
	for _, p := range []*proc{lead, other, server} {
		p.expect(0)
	}
	if run := b.shown(logdir); run.Attempts != 3 || len(run.Restores) != 2 {
		b.t.Errorf("of %d attempts, these began from a point: %v", run.Attempts, run.Restores)
	}
	if starts := strings.Count(other.stderr(), "starting warm, from just before line"); d.isWarm && starts != 2 {
		b.t.Errorf("the other rank started warm %d times:\n%s", starts, other.stderr())
	}
	return lead.stdout() + other.stdout()
}

func matches(pattern string) bool {
	names, _ := filepath.Glob(pattern)
	return len(names) > 0
}
