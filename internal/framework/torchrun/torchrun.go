// Package torchrun turns torchrun's flags into muster's.
package torchrun

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Flag is one flag of a command line. Its name has no leading dashes, and dashes in place of underscores.
type Flag struct {
	Name  string
	Value string
	Form  Form
}

// A Form is how a flag's value is written.
type Form int

// The forms.
const (
	Bare   Form = iota // --name
	Joined             // --name=value
	Apart              // --name value
)

// Words gives the flag as arguments.
func (f Flag) Words() []string {
	switch f.Form {
	case Joined:
		return []string{"--" + f.Name + "=" + f.Value}
	case Apart:
		return []string{"--" + f.Name, f.Value}
	default:
		return []string{"--" + f.Name}
	}
}

// A Line is a launcher's flags, and the command that follows them.
type Line struct {
	Flags   []Flag
	Command []string
}

// FlagWords gives the flags as arguments.
func (l Line) FlagWords() (words []string) {
	for _, f := range l.Flags {
		words = append(words, f.Words()...)
	}
	return words
}

// Has reports whether the line gives a flag.
func (l Line) Has(name string) bool {
	return slices.ContainsFunc(l.Flags, func(f Flag) bool { return f.Name == name })
}

// Values gives what the line has for a flag, in order.
func (l Line) Values(name string) (values []string) {
	for _, f := range l.Flags {
		if f.Name == name {
			values = append(values, f.Value)
		}
	}
	return values
}

// Add appends a flag with a value.
func (l *Line) Add(name, value string) {
	l.Flags = append(l.Flags, Flag{Name: name, Value: value, Form: Apart})
}

// A fate is what becomes of a flag that torchrun has and muster lacks. Most are dropped, since they only say how
// torchrun's own processes meet, or ask for what muster always does.
type fate struct {
	isSwitch bool   // It takes no value.
	becomes  string // muster's name for it.
	prefix   string // This goes before the value.
	instead  string // If muster cannot follow the flag, what it does in its place.
}

const oneOutput = "`muster logs RUN --rank N` prints one rank's output"

var fates = map[string]fate{
	"nnodes":           {},
	"standalone":       {isSwitch: true},
	"node-rank":        {},
	"master-addr":      {},
	"master-port":      {},
	"rdzv-backend":     {},
	"rdzv-endpoint":    {},
	"rdzv-id":          {},
	"rdzv-conf":        {},
	"monitor-interval": {},
	"start-method":     {},
	"tee":              {},
	"redirects":        {},
	"module":           {isSwitch: true},
	"no-python":        {isSwitch: true},
	"run-path":         {isSwitch: true},
	"use-env":          {isSwitch: true}, // It is torch.distributed.launch's, and asks for what torchrun does.

	"nproc":            {becomes: "nproc-per-node"},
	"local-addr":       {becomes: "advertise"},
	"shutdown-timeout": {becomes: "grace"},
	"role":             {becomes: "env", prefix: "ROLE_NAME="},

	"log-dir":                  {instead: "logs are kept with the checkpoints, in --logdir"},
	"logs-specs":               {instead: "logs are kept with the checkpoints, in --logdir"},
	"local-ranks-filter":       {instead: oneOutput},
	"duplicate-stdout-filters": {instead: oneOutput},
	"duplicate-stderr-filters": {instead: oneOutput},
	"event-log-handler":        {instead: "--notify and --record-url report a job's events"},
	"signals-to-handle":        {instead: "SIGUSR1 and SIGUSR2 are passed on, and other signals stop the job"},
	"numa-binding":             {instead: "numactl in the command can bind each rank"},
	"virtual-local-rank":       {isSwitch: true, instead: "each rank sees all of its host's GPUs"},
}

var shortNames = map[string]string{"m": "module", "t": "tee", "r": "redirects"}

// shortestPrefix keeps a mistyped flag of muster's from passing for one of torchrun's.
const shortestPrefix = 5

// Lookup gives the full name of a flag that only torchrun has, or "" if there is none. Like torchrun, it takes
// the beginning of a name, such as nnode.
func Lookup(name string) (full string, takesValue bool) {
	full = cmp.Or(shortNames[name], name)
	if _, known := fates[full]; !known {
		matches := slices.DeleteFunc(slices.Collect(maps.Keys(fates)), func(candidate string) bool {
			return !strings.HasPrefix(candidate, name)
		})
		if len(name) < shortestPrefix || len(matches) != 1 {
			return "", false
		}
		full = matches[0]
	}
	return full, !fates[full].isSwitch
}

// numbers has the flags whose values are numbers. Launch scripts fill those in from variables that may be unset.
var numbers = map[string]struct{ pattern, example string }{
	"nnodes":      {`^0*[1-9]\d*(:0*[1-9]\d*)?$`, "a number of hosts, such as 2, or a range, such as 2:4"},
	"node-rank":   {`^\d*$`, "a number"},
	"master-port": {`^\d*$`, "a number"},
}

// Check refuses a value that torchrun would not take for one of its own flags.
func Check(f Flag) error {
	number, isNumber := numbers[f.Name]
	if isNumber && !regexp.MustCompile(number.pattern).MatchString(strings.TrimSpace(f.Value)) {
		return fmt.Errorf("--%s needs %s, and not %q", f.Name, number.example, f.Value)
	}
	return nil
}

// Names gives the names of the flags that only torchrun has.
func Names() []string { return slices.Sorted(maps.Keys(fates)) }

// A Translation is a line with none of torchrun's own flags.
type Translation struct {
	Line
	// Unfollowed says, of each flag that was left out though it would have had an effect, what muster does instead.
	Unfollowed []string
	// JobName is set if the line is for several hosts. It is the name by which they could meet.
	JobName string
	// IsForOneHost is set if the line says so.
	IsForOneHost bool
}

// Translate takes a line whose flags have their full names. It keeps the flags that are not torchrun's own.
func Translate(line Line) Translation {
	t := Translation{Line: Line{Command: line.Command}}
	given := map[string]string{}
	for _, f := range line.Flags {
		fate, isTorchruns := fates[f.Name]
		switch {
		case !isTorchruns:
			t.Flags = append(t.Flags, f)
		case fate.becomes != "":
			t.Add(fate.becomes, fate.prefix+f.Value)
		case fate.instead != "":
			t.Unfollowed = append(t.Unfollowed, "muster has no --"+f.Name+": "+fate.instead)
		default:
			given[f.Name] = f.Value
		}
	}
	if _, isModule := given["module"]; isModule && len(line.Command) > 0 {
		t.Command = slices.Concat([]string{"-m"}, line.Command)
	}
	nodes, hasNodes := given["nnodes"]
	if hasNodes && t.addWorkers(nodes) {
		t.JobName = cmp.Or(given["rdzv-id"], scriptName(line.Command))
	} else {
		t.IsForOneHost = hasNodes || line.Has("standalone")
	}
	return t
}

// addWorkers takes N or MIN:MAX, and reports whether that is for more than one host.
func (t *Translation) addWorkers(nodes string) (isSeveral bool) {
	least, most, isRange := strings.Cut(nodes, ":")
	if !isRange {
		most = least
	}
	if least != most {
		t.Add("min-workers", least)
	}
	if most == "1" {
		return false
	}
	t.Add("workers", most)
	return true
}

func scriptName(command []string) string {
	i := slices.IndexFunc(command, func(word string) bool { return word != "-m" })
	if i < 0 {
		return "train"
	}
	return strings.TrimSuffix(filepath.Base(command[i]), ".py")
}
