//go:build real

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

var soakJobs = flag.Int("soak.jobs", 16, "how many jobs TestSoakOfHostDeaths kills a host of")

// saver saves for ever, in the style $1. Each file is its step, 256 KB, and its step again.
// After a restart it says which steps the files hold that a trainer would load.
const saver = `cd "$MUSTER_OUTPUT_DIR"
put() { { echo $step; head -c 256K /dev/zero; sleep 0.01; echo; echo $step; } >"$1"; }
barrier() { : >$HOME/$1.$step.$RANK; until [ -e $HOME/$1.$step.$((1 - RANK)) ]; do sleep 0.01; done; }
if [ $MUSTER_ATTEMPT = 2 ]; then
  case $1 in numbered) dir=$(ls | sort -V | tail -1);; latest) dir=$(cat latest) || dir=none;; renamed) dir=$(ls -d step-* | sort -V | tail -1);; *) dir=.;; esac
  [ $1$dir = latest ] && exec echo loads an empty marker
  exec echo loads $(for f in model.0 optimizer.0 model.1 optimizer.1; do f=${dir:-none}/$f; [ -e $f ] && { head -1 $f; tail -1 $f; echo x; } || echo none; done)
fi
for step in $(seq 1000); do
  case $1 in in-place) dir=.;; renamed) dir=tmp-$step;; *) dir=step-$step;; esac
  barrier begin; mkdir -p $dir; put $dir/model.$RANK; put $dir/optimizer.$RANK; barrier end
  case $1.$RANK in latest.0) echo $dir >latest;; renamed.0) mv $dir step-$step;; esac
  [ $RANK = 0 ] && rm -rf step-$((step - 2))
  [ $step = 1 ] && sleep 2.2; sleep 0.15
done`

// TestSoakOfHostDeaths kills one host of two at a random moment of a job that does
// little but save, on HDFS or on a directory. `make soak` does 1,000.
func TestSoakOfHostDeaths(t *testing.T) {
	t.Parallel()
	resumed, failed := soak(t, *soakJobs, 10, soakJob)
	t.Logf("seed %d: %d jobs, of which %d resumed from a whole save, %d failed, and the rest died before they had a point", *soakSeed, *soakJobs, resumed, failed)
}

func soakJob(t *testing.T, random *rand.Rand) (resumed bool) {
	b := onDirectory(t)
	if random.IntN(2) == 1 {
		// For minutes the NameNode reserves a whole block for each write that a death cut short.
		b.logdir = newHDFSRun(b.box, "dfs.blocksize=1048576").logdir
	}
	if *soakReleased {
		b.binary = released()
	}
	style := []string{"numbered", "latest", "renamed", "in-place"}[random.IntN(4)]
	server, address := b.serve("--workers", "2", "--max-restarts", "1", "--logdir", b.logdir, "--sync-interval", "2s")
	join := func(index int) *proc {
		return b.onHost("64m", "run", "--join", address, "--standby", "--index", fmt.Sprint(index), "--", "sh", "-c", saver, "saver", style)
	}
	members, victim := []*proc{join(0), join(1)}, random.IntN(2)
	begun := fmt.Sprintf("begin.%d.0", 1+random.IntN(8))
	server.awaitThat("a save", func() bool { return b.exists(begun) })
	time.Sleep(time.Duration(random.Int64N(int64(250 * time.Millisecond))))
	members[victim].killHost()
	members[victim] = join(victim)
	for _, p := range append(members, server) {
		p.expect(0)
	}
	got, step := members[0].stdout(), regexp.MustCompile(`\d+`).FindString(members[0].stdout())
	want := "loads" + strings.Repeat(fmt.Sprintf(" %s %s x", step, step), 4) + "\n"
	if step == "" {
		want = "loads none none none none\n"
	}
	if got != want || members[1].stdout() != got {
		b.t.Errorf("in the style %s, after the death of worker:%d, the ranks say\n%s%s", style, victim, got, members[1].stdout())
	}
	return step != "" && !b.t.Failed()
}
