package proctree

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"muster/internal/host/front"
)

// Self is a path to this program.
const Self = front.Self

// OrphanGrace is all the time that a command gets once either half of the pair
// has been killed: whoever did that is not going to wait.
const OrphanGrace = time.Second

// CrashGrace is the most that a rank's peers get after its crash, when there is no
// checkpoint to wait for.
const CrashGrace = 5 * time.Second

// Front runs this program again as the supervisor, forwards signals to it, and
// returns its exit code. If the supervisor dies without finishing, Front ends
// what it left behind and returns a *Crash.
func Front(args, env []string) (int, error) {
	earlier := Tree{}.identities()
	ending, err := front.Run(args, env)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return 0, fmt.Errorf("%w\nmuster needs /proc to be mounted", err)
	case err != nil:
		return 0, err
	case ending.Stands():
		return front.ExitCode(ending.Status), nil
	}
	return 0, endOrphans(ending, earlier)
}

// EarlyCrash cleans up after a supervisor that crashed before this process reached main. Otherwise it gives nil.
func EarlyCrash() *Crash {
	if front.Crashed == nil {
		return nil
	}
	return endOrphans(front.Crashed, nil)
}

// endOrphans ends the processes that a crashed supervisor left. It spares those that the front did not start,
// such as a sidecar of the shell that exec'd it. The supervisor's descendants can never be in the front's session.
func endOrphans(ending *front.Ending, earlier map[identity]bool) *Crash {
	session, _ := unix.Getsid(0) // Cannot fail for this process.
	orphans := Tree{spare: func(p proc) bool { return p.session == session || earlier[p.identity] }}
	family.Lock()
	keepReaping()
	family.Unlock()

	grace, cancel := context.WithTimeout(context.Background(), OrphanGrace)
	defer cancel()
	crash := &Crash{exit: exitOf(ending.Status)}
	_, crash.survivors = orphans.Stop(grace)
	for line := range bytes.Lines(ending.Written) {
		_ = json.Unmarshal(line, &crash.Notes) // The last note may have been cut short.
	}
	return crash
}

// Crash is the death of a supervisor that had not finished.
type Crash struct {
	Notes map[string]string // The last value that the supervisor gave Link.Note for each key.

	exit      Exit
	survivors error
}

func (c *Crash) Error() string {
	if c.survivors != nil {
		return fmt.Sprintf("the supervisor %s, and %v", c.exit, c.survivors)
	}
	return fmt.Sprintf("the supervisor %s; every process that it left has been ended", c.exit)
}
