package metric

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize keeps a stray dump out of the messages and records that carry the metrics.
const maxFileSize = 64 << 10

// Read parses the file that a command wrote to MUSTER_METRIC_FILE: a number, or
// a JSON object of numbers whose "metric" key is the one that counts. For an
// object, all holds every number in it. A missing or blank file has no metric
// and is no error.
//
// Whatever could be read is returned even beside an error, so one bad entry
// does not cost a run its other figures.
func Read(path string) (value *float64, all map[string]float64, err error) {
	data, err := load(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read MUSTER_METRIC_FILE: %w", err)
	}
	text := trim(string(data))
	switch {
	case text == "":
		return nil, nil, nil
	case strings.HasPrefix(text, "{"):
		all, err = parseObject(text)
		if v, ok := all[mainKey]; ok {
			value = &v
		}
		return value, all, err
	}
	v, err := Parse(text)
	if err != nil {
		return nil, nil, err
	}
	return &v, nil, nil
}

func load(path string) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; write the number to a plain file of that name", path)
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it is larger than %d KiB; keep the final figures there and the rest in MUSTER_OUTPUT_DIR", maxFileSize>>10)
	}
	return data, err
}
