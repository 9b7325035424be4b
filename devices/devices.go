// Package devices finds the GPUs that a task may see, and samples and prints their use together with
// the CPU and memory of the task's command. The driver is only ever asked by another process, an
// embedded NVML probe or else nvidia-smi, so one that hangs or crashes costs samples and nothing more.
package devices

import (
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"
)

// StartFunc starts argv in a process group of its own, which is killed when ctx ends.
// wait returns once the process has ended and its output has been copied.
type StartFunc = func(ctx context.Context, argv, env []string, stdout, stderr io.Writer) (wait func() error, err error)

// GPU is a card, or a MIG instance of one, at one moment. A figure that the driver does not give is nil.
type GPU struct {
	Index       int     `json:"index"` // The card's, as nvidia-smi numbers them.
	UUID        string  `json:"uuid"`
	Name        string  `json:"name"`
	MemoryUsed  *uint64 `json:"memory_used"`  // Bytes.
	MemoryTotal *uint64 `json:"memory_total"` // Bytes.
	Utilization *int    `json:"utilization"`  // Percent.

	entry string // What selects it in CUDA_VISIBLE_DEVICES, where that is not its UUID.
}

// List returns the GPUs that a process with this environment may see, in the order that it sees them.
// Having no GPU or no driver is not an error. A driver that does not answer within 15 seconds is one.
func List(ctx context.Context, start StartFunc, env []string) ([]GPU, error) {
	var gpus []GPU
	err := source{start: start, env: env}.read(ctx, func(s sample) { gpus = s.gpus })
	return gpus, err
}

// Share returns a value of CUDA_VISIBLE_DEVICES for each of n tasks. Each task gets a run of
// neighbouring GPUs; where there are fewer GPUs than tasks, they are dealt out in turn.
// The values replace the mask under which gpus were listed. With no GPUs they are empty.
func Share(gpus []GPU, n int) []string {
	entries := make([]string, len(gpus))
	for i, gpu := range gpus {
		entries[i] = cmp.Or(gpu.entry, gpu.UUID, strconv.Itoa(gpu.Index))
	}
	shares := make([]string, max(n, 0))
	if len(gpus) == 0 {
		return shares
	}
	for task := range shares {
		if len(gpus) < n {
			shares[task] = entries[task%len(gpus)]
			continue
		}
		size := (len(entries) + n - task - 1) / (n - task)
		shares[task], entries = strings.Join(entries[:size], ","), entries[size:]
	}
	return shares
}
