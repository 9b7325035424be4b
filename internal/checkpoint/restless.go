package checkpoint

import (
	"slices"
	"time"
)

func (s *saves) apart(name string) bool { return s.restless[name] || s.held[name] }

// watchForRestless finds a file that is rewritten again and again while nothing
// else changes. A large one must leave no time to capture it in between.
func (s *saves) watchForRestless(now time.Time, changes []change) {
	var only *change
	for i, c := range changes {
		switch {
		case c.touchOnly(), s.apart(c.Name), c.Removed, c.Open && c.New:
		case only != nil, c.Kind != regular:
			s.alone = ""
			return
		default:
			only = &changes[i]
		}
	}
	if only == nil || only.Writes == 0 {
		return
	}
	gap := s.interval
	if only.Size >= largeFile {
		gap = 3 * pushInterval
	}
	if only.Name != s.alone || now.Sub(s.lastAlone) > gap {
		s.alone, s.aloneTimes = only.Name, 0
	}
	if s.aloneTimes, s.lastAlone = s.aloneTimes+1, now; s.aloneTimes >= repeats && !s.isMarker(only.Name) {
		s.restless[only.Name] = true
		s.setApart(only.Name)
	}
}

// watchForNotes finds a small file that is rewritten more often than the real saves beside it, however slowly.
func (s *saves) watchForNotes(changes []change) {
	saves := -1 // Until it is needed.
	for _, c := range changes {
		if !c.hasData() || c.Writes == 0 || s.apart(c.Name) || s.weighty(part{Name: c.Name, Size: c.Size}) {
			continue
		}
		if s.noteWrites[c.Name]++; s.noteWrites[c.Name] < 2 {
			continue
		}
		if saves < 0 {
			saves, _ = mostOften(s.families.tallies(slices.DeleteFunc(s.parts(), func(p part) bool { return !s.weighty(p) })))
		}
		if (saves > 0 || slices.ContainsFunc(s.shape, s.weighty)) && s.noteWrites[c.Name] >= saves+2 {
			s.restless[c.Name] = true
			s.setApart(c.Name)
		}
	}
}

// weighty reports whether a part looks like one of a checkpoint.
func (s *saves) weighty(p part) bool {
	return p.Size >= largeFile || namedLikeASave(p.Name) || s.isMarker(p.Name)
}

func (s *saves) setApart(name string) {
	if delete(s.unsaved, name); len(s.unsaved) == 0 {
		s.first, s.longestGap = time.Time{}, 0
	}
	s.shape = slices.DeleteFunc(slices.Clone(s.shape), func(p part) bool { return p.Name == name })
}
