package devices

import (
	"bytes"
	"math"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func ownCPU(t *testing.T) float64 {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		t.Fatal(err)
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds()
}

func TestTreeAgreesWithTheKernel(t *testing.T) {
	held := bytes.Repeat([]byte{1}, 64<<20)
	defer runtime.KeepAlive(held)
	pids := []int{os.Getpid(), math.MaxInt32}
	command := tree{sampled: time.Now()}
	command.sample(pids)

	before := ownCPU(t)
	for target := before + 0.2; before < target; {
		before = ownCPU(t)
	}
	u := command.sample(pids)
	const ticks = 0.03 // /proc rounds user and system time down to hundredths.
	if after := ownCPU(t); u.CPUSeconds < before-ticks || u.CPUSeconds > after+ticks {
		t.Errorf("CPU time is %v, want %v to %v", u.CPUSeconds, before, after)
	}
	if u.Processes != 1 || u.Memory < 64<<20 || u.CPUPercent <= 0 {
		t.Errorf("sample is %+v", u)
	}

	ended := command.sample(nil)
	if ended.CPUSeconds != u.CPUSeconds || ended.Memory != 0 || command.peakMemory < u.Memory {
		t.Errorf("after %+v, an empty tree gives %+v and a peak of %d", u, ended, command.peakMemory)
	}
}
