package wrapper

import (
	"os"
	"path"
	"path/filepath"
	"strconv"

	"muster/internal/record"
	"muster/tensorboard"
)

// describeTrial adds the trial to TensorBoard's HParams view. The event file
// stands beside the trial's files/, so that it outlives them.
func (t *attempt) describeTrial() error {
	if t.stopped.Reason != "" || t.outcome.Started.IsZero() || t.scratch == "" {
		return nil
	}
	params := map[string]any{}
	for _, v := range t.Trial.Point {
		params[v.Name] = v.Text
		if number, err := strconv.ParseFloat(v.Text, 64); err == nil && v.Number {
			params[v.Name] = number
		}
	}
	score := t.outcome.Metric
	if t.outcome.Status != record.Succeeded {
		score = nil
	}
	dir := filepath.Join(t.scratch, "hparams")
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	if err := tensorboard.WriteHParams(dir, t.Trial.Dir, params, score); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return err
		}
		t.e.workspace.spool.Put(path.Join(t.Trial.Dir, file.Name()), data)
	}
	return err
}
