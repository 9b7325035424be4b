package manifest

import (
	"path"
	"time"

	"muster/internal/run/record"
)

// A Reported is a save that Trainer or Lightning has told of, through the Python hook.
// It is told of twice: before its first file is written, and after its last.
type Reported struct {
	Attempt int `json:"attempt"`
	Number  int `json:"number"` // Within the attempt, from 1.

	Name string `json:"name"` // Its file or directory, escaped like an Entry's.
	// Last is its last file, and Time is that file's, or 0 until the save has ended.
	// They tell the save from any other that is written under the same name.
	Last  string `json:"last"`
	Time  int64  `json:"time,omitempty"`
	Fresh bool   `json:"fresh,omitempty"` // Nothing had the name before.
	After int    `json:"after,omitempty"` // No point up to this number has it.

	// Call tells the call of train() or fit() that made it from other calls. It is "" if no call may be given the save.
	Call      string `json:"call,omitempty"`
	Optimizer bool   `json:"optimizer,omitempty"` // It holds the optimizer's state.
	Final     bool   `json:"final,omitempty"`     // Its attempt succeeded, or its call was repeated.
}

// InThread is the hook's news of a save that a thread makes while another one trains.
type InThread struct {
	Name string // It is the same in all news of one save.
	Size int64  `json:",omitempty"` // Of a file that the thread has just written.
	// Within is how much longer the thread may be at it without further news. It is 0 once the save has ended.
	Within time.Duration `json:",omitempty"`
	// Lingered says that the save had ended long before its thread did.
	Lingered bool `json:",omitempty"`
}

// ReportedFile is where a lead that has lost its server leaves its latest Reported saves, for the next server.
func ReportedFile(task string, attempt int) string {
	return path.Join(record.AttemptDir(task, attempt), "saves.json")
}
