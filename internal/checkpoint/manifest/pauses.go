package manifest

import (
	"slices"
	"time"
)

const (
	keptPauses = 16 // More stay only as long as the longest is among them.
	// longestMemory is the most that one pause counts after it has ended.
	longestMemory = 10 * time.Minute
)

// Pauses are the times for which a trainer wrote nothing, within its saves and between them. The oldest comes first.
type Pauses []time.Duration

// With gives the pauses and some later ones, without the oldest of those that are forgotten.
func (p Pauses) With(later ...time.Duration) Pauses {
	p = slices.Concat(p, later)
	longest := p.Longest()
	for len(p) > keptPauses && p[0] != longest {
		p = p[1:]
	}
	return p
}

// Longest gives the longest recent pause. One is forgotten once later pauses come to twice its length.
func (p Pauses) Longest() (longest time.Duration) {
	var since time.Duration
	for _, pause := range slices.Backward(p) {
		if since < min(2*pause, longestMemory) {
			longest = max(longest, pause)
		}
		since += pause
	}
	return longest
}

// AreSeveral reports whether the pauses come to some time, and to nearly twice the longest.
func (p Pauses) AreSeveral(least time.Duration) bool {
	var sum time.Duration
	for _, pause := range p {
		sum += pause
	}
	return sum >= max(least, p.Longest()*9/5)
}
