package journal

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

func TestAFinishedSaveKeepsNoReportInMemory(t *testing.T) {
	j := New(func(string) (manifest.Entry, bool) { return manifest.Entry{}, false })
	report := make([]checkpoint.Change, checkpoint.Batch)
	report[0].Name = "model"
	held := weak.Make(&report[1])
	j.Add("w", &report[0], time.Unix(1, 0))
	j.Finish()
	runtime.GC()
	if held.Value() != nil {
		t.Error("the journal still holds the whole report")
	}
	if j.Latest(File{"w", "model"}) == nil {
		t.Error("the journal has forgotten the save's file")
	}
}
