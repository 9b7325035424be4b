package rounds

import (
	"fmt"
	"testing"
	"time"

	"muster/internal/checkpoint"
)

// These tests tell saves in the background from quick ones. Steps lie between the files of both.

func TestAThirdSaveInTheBackgroundNeedsNoLongQuiet(t *testing.T) {
	tr := newTrainer()
	for save := range 4 {
		step := tr.save(fmt.Sprint(save, "/model"), 1<<20, checkpoint.Opaque)
		tr.train(time.Second)
		tr.save(fmt.Sprint(save, "/optimizer"), 1<<20, checkpoint.Opaque)
		tr.train(11 * time.Second)
		if save > 1 {
			tr.expectNewest(t, step, 2<<20)
		}
	}
}

func TestASaveOfManyFilesInTheBackgroundIsNotTakenForQuickSaves(t *testing.T) {
	const size = 1 << 20
	for name, c := range map[string]struct {
		pattern string // Of a file's name, from the numbers of the save and the file.
		pause   time.Duration
		growth  int64
		known   int // The first save that must be whole. A slow first one cannot be told from several.
	}{
		"the same names":                   {"part%[2]d", 600 * time.Millisecond, 0, 0},
		"new names":                        {"save%d-part%d", 600 * time.Millisecond, 0, 0},
		"a much larger last file":          {"part%[2]d", 600 * time.Millisecond, size * 3 / 2, 0},
		"the same names, slowly":           {"part%[2]d", 3 * time.Second, 0, 1},
		"the same names, very slowly":      {"part%[2]d", 8 * time.Second, 0, 1},
		"new directories, slowly":          {"save%d/part%d", 3 * time.Second, 0, 1},
		"new names for unlike files, slow": {"save%d-part%d", 3 * time.Second, size / 8, 1},
	} {
		for _, files := range []int64{3, 6} {
			tr := newTrainer()
			for save := range 6 {
				tr.saves = nil
				var bytes int64
				step := tr.step
				for file := range files {
					tr.save(fmt.Sprintf(c.pattern, save, file), size+file*c.growth, checkpoint.Whole)
					bytes += size + file*c.growth
					tr.train(c.pause)
				}
				tr.train(2 * time.Minute)
				isWhole := len(tr.saves) == 1 && tr.saves[0].Bytes == bytes && tr.saves[0].Step == step
				if save >= c.known && !isWhole {
					t.Errorf("%s: save %d of %d files has become %d points", name, save, files, len(tr.saves))
				}
			}
		}
	}
}

func TestQuickSavesUnderNewNamesNeedNoQuietAfterARest(t *testing.T) {
	tr := newTrainer()
	for save := range 20 {
		step := tr.save(fmt.Sprint("model", save), 1<<20, checkpoint.Whole)
		tr.train(2 * time.Second)
		if save > 2 {
			tr.expectNewest(t, step, 1<<20)
		}
		if save%5 == 4 {
			tr.train(time.Minute)
		}
	}
}

func TestAnEvaluationMakesNoGroupOfQuickSaves(t *testing.T) {
	for _, pattern := range []string{"step%d-%d", "slot%[2]d", "epoch%d/step%d"} {
		tr := newTrainer()
		for epoch := range 5 {
			for save := range 3 {
				step := tr.save(fmt.Sprintf(pattern, epoch, save), 1<<20, checkpoint.Whole)
				tr.train(2 * time.Second)
				if epoch > 0 {
					tr.expectNewest(t, step, 1<<20)
				}
			}
			tr.now = tr.now.Add(20 * time.Second)
			tr.save("last", 1<<20, checkpoint.Whole)
			tr.train(2 * time.Second)
		}
	}
}
