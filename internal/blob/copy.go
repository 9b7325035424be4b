package blob

import (
	"errors"
	"fmt"
	"io"
	"sync"
)

var errSource = errors.New("read the data")

// IsSourceError reports whether a write failed for its reader, not for the store.
func IsSourceError(err error) bool { return errors.Is(err, errSource) }

// Copy is io.CopyBuffer without its short cuts, for a backend's writes. It
// marks the errors that are r's own.
func Copy(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	n, err := io.CopyBuffer(struct{ io.Writer }{w}, Source(r), buffer[:])
	if err == nil { // An abandoned write may still hold the buffer.
		buffers.Put(buffer)
	}
	return n, err
}

const bufferSize = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Source returns r with its errors marked for IsSourceError.
func Source(r io.Reader) io.Reader { return source{r} }

type source struct{ io.Reader }

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errSource, err)
	}
	return n, err
}

// Rewinder returns a function that takes r back to where it is now, and
// reports whether it could.
func Rewinder(r io.Reader) func() bool {
	seeker, ok := r.(io.Seeker)
	if !ok {
		return func() bool { return false }
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	return func() bool {
		if err == nil {
			_, err = seeker.Seek(start, io.SeekStart)
		}
		return err == nil
	}
}
