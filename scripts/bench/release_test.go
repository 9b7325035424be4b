//go:build bench

package bench

import (
	"flag"
	"fmt"
	"testing"

	"muster/internal/testenv"
)

var release = flag.String("release", "caa9506", "the commit with which BenchmarkRelease compares this one")

// buildRelease uses this process's environment, which has Go.
func (l *lab) buildRelease() string {
	dir := l.TempDir()
	cmd := l.command("sh", "-ec", `git -C "$0" archive "$1" | tar -xC "$2"; make -C "$2" build VERSION="$1"`, testenv.Root(), *release, dir)
	cmd.Env = nil
	if out, err := cmd.CombinedOutput(); err != nil {
		l.Fatalf("cannot build %s: %v: %s", *release, err, out)
	}
	return l.install(dir)
}

// BenchmarkRelease takes turns with an earlier release, at the work that both can do.
func BenchmarkRelease(b *testing.B) {
	l := newLab(b)
	own, earlier := muster, l.buildRelease()
	// Short work is repeated more: one try at it varies by more than the target allows.
	compare := func(work, format string, times int, measure func() float64) {
		with := func(binary string) func() float64 {
			return func() float64 {
				muster = binary
				return measure()
			}
		}
		m := mediansOf(times**repeats, with(own), with(earlier))
		row(work, fmt.Sprintf(format, m[0]), *release+" "+fmt.Sprintf(format, m[1]), fmt.Sprintf("%+.0f%%", 100*(m[0]/m[1]-1)), "+10%", m[0] <= 1.1*m[1])
	}
	compare("Wrap `true`", "%.1f ms", 20, func() float64 { return 1000 * l.timed(muster, "run", "--", "true")() })
	compare("Memory", "%.1f MB", 1, func() float64 { return l.settledMemory(muster, "run", "--", "sh", "-c", idle)() })
	l.writeText()
	compare("1 GB of output", "%.2f s", 6, func() float64 { return 1000 / l.outputRate(10, muster, "run", "--logdir", "logs", "--", "cat")() })
	compare("Starting 8 executors", "%.0f ms", 10, func() float64 { return 1000 * l.gangStart(false)() })
	compare("Restarting a gang", "%.1f ms", 10, func() float64 { return 1000 * l.restart(launchTwo)() })
	quiet := map[string]*job{own: nil, earlier: nil}
	shares := map[string]func() float64{}
	for binary := range quiet {
		quiet[binary] = l.start(binary, "run", "--", "sh", "-c", idle)
		quiet[binary].await("up")
		shares[binary] = quiet[binary].share()
	}
	compare("CPU while a quiet command runs", "%.3f%%", 3, func() float64 { return shares[muster]() })
	quiet[own].stop()
	quiet[earlier].stop()
	compare("4,096 clients join", "%.2f s", 3, func() float64 {
		c := l.crowd(4096, secret)
		defer c.release()
		return c.took
	})
	hdfs, target := l.onHDFS()
	for _, set := range uploads {
		source := l.makeFiles(set.files, set.size)
		compare("Uploading "+set.name, "%.2f s", 3, func() float64 {
			return l.upload(hdfs, target, set.files, l.timed(muster, "run", "--logdir", target, "--", "cp", "-lR", source, "{output_dir}"))()
		})
	}
}
