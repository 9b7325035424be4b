package front

import (
	"syscall"
	"testing"
)

func TestOnlyAnEarlyStopOrAFinishLeavesNothingToCleanUp(t *testing.T) {
	const exitedWith15 = syscall.WaitStatus(15 << 8)
	for name, c := range map[string]struct {
		Ending
		stands bool
	}{
		"finished":           {Ending{exitedWith15, []byte{15, FinishedMark}}, true},
		"stopped at once":    {Ending{Status: syscall.WaitStatus(syscall.SIGTERM)}, true},
		"killed at once":     {Ending{Status: syscall.WaitStatus(syscall.SIGKILL)}, false},
		"exited, unfinished": {Ending{Status: exitedWith15}, false},
	} {
		if c.Stands() != c.stands {
			t.Errorf("%s: %t", name, c.Stands())
		}
	}
}
