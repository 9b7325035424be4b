package rounds

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"muster/internal/checkpoint"
)

// A recipe writes one save in a way that the generated styles lack. What it writes as save 0 is no part of a save.
type recipe func(s *script, save int)

func (r recipe) parts(style style, save int) (names []string) {
	trial := &script{style: style, random: rand.New(rand.NewPCG(0, 0))}
	r(trial, save)
	for _, o := range trial.ops {
		if o.verb == "close" && o.file.save == save {
			names = append(names, o.name)
		}
	}
	return names
}

// then writes a file after a pause.
func (s *script) then(milliseconds int, name string, save int, size int64) {
	s.now += time.Duration(milliseconds) * time.Millisecond
	s.write(name, save, size, false)
}

func (s *script) makeDirectory(save int) string {
	s.do(op{verb: "mkdir", name: s.title(save)})
	return s.title(save) + "/"
}

var recipes = map[string]recipe{
	"a tiny file follows the marker in its directory": func(s *script, save int) {
		dir := s.makeDirectory(save)
		s.then(0, dir+"0.distcp", save, 20<<20)
		s.then(0, dir+".metadata", save, 900)
		s.then(800, dir+"loader.json", save, 300)
	},
	"two directories have a marker each": func(s *script, save int) {
		for _, part := range []string{"-model", "-optimizer"} {
			dir := s.title(save) + part
			s.do(op{verb: "mkdir", name: dir})
			s.then(0, dir+"/0.distcp", save, 20<<20)
			s.then(0, dir+"/.metadata", save, 900)
			s.now += 800 * time.Millisecond
		}
	},
	"a file is created, and then filled": func(s *script, save int) {
		s.then(0, "model", 0, 0)
		s.then(0, "model", save, 5<<20)
		s.then(200, "average", save, 5<<20)
		s.then(800, "optimizer", save, 10<<20)
	},
	"a file is opened again to add to it": func(s *script, save int) {
		s.then(0, "model.h5", 0, 3<<20)
		s.then(200, "model.h5", save, 5<<20)
		s.then(500, "optimizer.h5", save, 10<<20)
	},
	"a file is written twice": func(s *script, save int) {
		s.then(0, "model", 0, 5<<20)
		s.then(200, "model", save, 5<<20)
		s.then(200, "average", save, 5<<20)
		s.then(900, "optimizer", save, 10<<20)
	},
	"light saves come between full ones that have a marker": func(s *script, save int) {
		if save%4 > 0 {
			s.then(0, "last.pt", save, 5<<20)
			return
		}
		dir := s.makeDirectory(save)
		s.then(0, dir+"0.distcp", save, 15<<20)
		s.then(0, dir+".metadata", save, 900)
	},
}

func expectWholeAndRecent(t *testing.T, s style) {
	t.Helper()
	s.Ranks = 1
	s.Sizes = []int64{1 << 20}
	s.Format = checkpoint.Whole
	s.StepTime = 200 * time.Millisecond
	for _, s.Period = range []time.Duration{5 * time.Second, 20 * time.Second, 2 * time.Minute} {
		for seed := range uint64(10) {
			random := rand.New(rand.NewPCG(seed, 0))
			if err := simulateStyle(s, random, func(*Rules, *checkpoint.Report) {}, silent); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	}
}

func TestSavesThatNoStyleGeneratesAreWholeAndRecent(t *testing.T) {
	for name, recipe := range recipes {
		for _, steps := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, steps %v", name, steps), func(t *testing.T) {
				expectWholeAndRecent(t, style{Recipe: recipe, Steps: steps})
			})
		}
	}
}

func TestASaveInTheBackgroundIsKnownByTheStepsBetweenItsFiles(t *testing.T) {
	for _, size := range []int64{20_000, 5 << 20} {
		overwrite := func(s *script, save int) {
			s.then(0, "model", save, size)
			s.then(1000, "optimizer", save, 2*size)
		}
		expectWholeAndRecent(t, style{Recipe: overwrite, Steps: true, Background: true})
	}
}
