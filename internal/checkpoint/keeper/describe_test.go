package keeper

import (
	"testing"

	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/rounds"
)

func TestAPointHasTheStepAndSizeOfItsNewestSave(t *testing.T) {
	previous := manifest.Point{SaveBytes: 100}
	previous.Number = 1
	previous.Step = 40
	for name, c := range map[string]struct {
		save        rounds.Save
		step, bytes int64
	}{
		"a save":                             {rounds.Save{Ended: 1, Step: 50, Bytes: 120}, 50, 120},
		"a save whose step died with a host": {rounds.Save{Ended: 1, Bytes: 120}, 40, 120},
		"a dump":                             {rounds.Save{}, 40, 100},
	} {
		var point manifest.Point
		point.Attempt = 2
		var added commit
		added.Save = c.save
		describeSave(&point, previous, added)
		state := manifest.State{Points: []manifest.Point{previous, point}}
		if point.Step != c.step || state.SaveBytes() != c.bytes {
			t.Errorf("after %s the step is %d, and the save has %d bytes", name, point.Step, state.SaveBytes())
		}
	}
}
