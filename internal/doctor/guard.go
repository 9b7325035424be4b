package doctor

import (
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/format"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/resume"
	"muster/internal/console"
	"muster/internal/run/record"
)

const (
	// maxEntries bounds the search below each path, which may lead to a dataset.
	maxEntries = 20_000
	// manyFiles in one directory are more likely to be samples than saves.
	manyFiles = 100
)

// checkpointPatterns are for the names under which frameworks save.
var checkpointPatterns = []string{
	"*.pt", "*.pth", "*.pth.tar", "*.ckpt", "*.safetensors", "*.distcp", "*.keras", "*.h5", "*.msgpack",
	"*.data-*-of-*", "pytorch_model*.bin", "_CHECKPOINT_METADATA",
}

// stateExtensions are those of the text in which a trainer may keep its state, or a model's settings.
var stateExtensions = []string{".json", ".yaml", ".yml", ".xml", ".pkl", ".pickle", ".model"}

// plainExtensions are those of text that may be such state, or a log.
var plainExtensions = []string{"", ".txt", ".dat"}

// logWords stand in the names of text files to which a command adds as a matter of course.
var logWords = []string{"log", "logs", "stdout", "stderr"}

// guard refuses a command that could overwrite checkpoints of the user's. It gives a function that removes what
// the command has put at Output since.
func (c Checkup) guard() (clean func() error, err error) {
	if c.Output != "" {
		return guardOutput(c.Output, c.Log)
	}
	nothing := func() error { return nil }
	if slices.ContainsFunc(c.Command, func(word string) bool { return strings.Contains(word, "{output_dir}") }) {
		return nothing, nil
	}
	for _, place := range placesOf(c.Command) {
		if found := findCheckpoint(place); found != "" {
			return nil, fmt.Errorf("%s looks like a checkpoint, and the command might overwrite it.\n"+
				"Move it away. If the command only reads it, say where it saves: "+
				"add --output PATH, or give it {output_dir}", console.Quote(found))
		}
	}
	return nothing, nil
}

// placesOf gives the working directory, and each argument or its value, in case that is a path.
// An argument may also be a line of code, as after `sh -c`, so each of its words counts too.
func placesOf(command []string) []string {
	places := []string{"."}
	endsWord := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"',;&|<>()=`, r) }
	for _, argument := range command[1:] {
		places = append(places, argument[strings.LastIndexByte(argument, '=')+1:])
		for word := range strings.FieldsFuncSeq(argument, endsWord) {
			if strings.Trim(word, "/") != "" && !slices.Contains(places, word) { // A lone slash divides.
				places = append(places, word)
			}
		}
	}
	return places
}

// findCheckpoint gives one at or below a path, or "".
func findCheckpoint(place string) string {
	for path := range pathsAt(place) {
		if isCheckpoint(filepath.Base(path)) {
			return path
		}
	}
	return ""
}

// oldSaves gives the paths that may be checkpoints, the surest first. It takes more for one than a refusal may,
// because nothing comes of a mistake unless the command changes that file.
func oldSaves(command []string) []string {
	var sure, likely, possible []string
	seen := map[string]bool{}
	for _, place := range placesOf(command) {
		for path := range pathsAt(place) {
			// The command may point a link, such as wandb/latest-run, elsewhere.
			if target, err := filepath.EvalSymlinks(path); err == nil {
				path = target
			}
			absolute, _ := filepath.Abs(path) // Without a working directory, nothing would have been found.
			switch {
			case seen[absolute]:
			case isCheckpoint(filepath.Base(path)):
				sure = append(sure, path)
			case isLog(path):
			case isCalledCheckpoint(path):
				likely = append(likely, path)
			case mayHoldState(path):
				possible = append(possible, path)
			}
			seen[absolute] = true
		}
	}
	return samplesLast(slices.Concat(sure, likely, possible))
}

// samplesLast keeps a dataset with a file for each sample from taking the places of the checkpoints.
func samplesLast(paths []string) []string {
	counts := map[string]int{}
	for _, path := range paths {
		counts[filepath.Dir(path)]++
	}
	var first, last []string
	for _, path := range paths {
		if counts[filepath.Dir(path)] < manyFiles || isCalledCheckpoint(path) {
			first = append(first, path)
		} else {
			last = append(last, path)
		}
	}
	return append(first, last...)
}

// isLog also knows a log that has been rotated or compressed.
func isLog(path string) bool {
	extensions := strings.Split(filepath.Base(path), ".")[1:]
	return slices.ContainsFunc(extensions, func(e string) bool { return record.IsLog("." + e) })
}

// mayHoldState leaves out tables, databases and pictures, which a command updates as a matter of course,
// and the scripts that a user may edit meanwhile.
func mayHoldState(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	kind := format.Of(file, info.Size())
	if kind == checkpoint.Text {
		words := strings.FieldsFunc(strings.ToLower(info.Name()), func(r rune) bool { return !unicode.IsLetter(r) })
		isLogWord := func(word string) bool { return slices.Contains(logWords, word) }
		extension := filepath.Ext(path)
		return slices.Contains(stateExtensions, extension) ||
			slices.Contains(plainExtensions, extension) && !slices.ContainsFunc(words, isLogWord)
	}
	return kind == checkpoint.Opaque || kind.IsSave()
}

func isCalledCheckpoint(path string) bool {
	nearby := strings.ToLower(filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path))
	isCalledOne := strings.Contains(nearby, "ckpt") || strings.Contains(nearby, "checkpoint")
	return isCalledOne && !resume.IsNote(manifest.Entry{Name: path, Size: 1})
}

// pathsAt gives a file, or what is below a directory. It looks at the shallow directories first.
func pathsAt(place string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if info, err := os.Stat(place); err == nil && !info.IsDir() {
			yield(place)
			return
		}
		left := maxEntries
		for queue := []string{place}; len(queue) > 0 && left > 0; queue = queue[1:] {
			entries := firstEntries(queue[0])
			left -= len(entries) + 1
			for _, entry := range entries {
				path := filepath.Join(queue[0], entry.Name())
				if !yield(path) {
					return
				}
				if mayHoldCheckpoints(entry) {
					queue = append(queue, path)
				}
			}
		}
	}
}

// firstEntries keeps one large directory from using up the search. It gives nothing for what is no directory.
func firstEntries(path string) []fs.DirEntry {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(maxEntries / 20) // The command could not read the rest either.
	return entries
}

// mayHoldCheckpoints leaves out Python's packages, which have .pth files, and muster's own runs.
func mayHoldCheckpoints(entry fs.DirEntry) bool {
	name := entry.Name()
	isOther := slices.Contains([]string{"site-packages", "__pycache__", "muster-runs"}, name)
	return !entry.Type().IsRegular() && !isOther && !strings.HasPrefix(name, ".")
}

func isCheckpoint(name string) bool {
	return slices.ContainsFunc(checkpointPatterns, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name) // The patterns are sound.
		return matches
	})
}
