package event

import "muster/internal/checkpoint/manifest"

// SaveReported is what the Python hook says of saves. One field is set.
// Thread may be from any trainer, and the others are from the lead's Trainer or Lightning.
type SaveReported struct {
	Thread *manifest.InThread `json:",omitempty"`
	Save   *manifest.Reported `json:",omitempty"`
	// Reporting says whether the trainer's regular saves are all reported from now on, or no longer.
	Reporting *bool `json:",omitempty"`
	// Repeated is a call that has come a second time. A restart could not tell which of the two its saves are for.
	Repeated string `json:",omitempty"`
}

// SaveAnswered ends a request that the gang save.
type SaveAnswered struct {
	Step   int64  // The first step at which it could.
	Cannot string // Why it has not saved; "" if it has.
}

func (SaveReported) entry() Entry { return Entry{Unlisted: true} }
func (SaveAnswered) entry() Entry { return Entry{Unlisted: true} }
