package lane

import (
	"io"
)

// A Meter reads a section of a file, and counts that as a lane's progress.
// It can seek, so that a backend may start a failed write again.
type Meter struct {
	*io.SectionReader
	lane     *Lane
	transfer string
	start    int64
}

// Meter returns a reader of r from start to end.
func (l *Lane) Meter(transfer string, r io.ReaderAt, start, end int64) *Meter {
	return &Meter{io.NewSectionReader(r, start, end-start), l, transfer, start}
}

func (m *Meter) Read(p []byte) (int, error) {
	n, err := m.SectionReader.Read(p)
	if n > 0 {
		offset, _ := m.Seek(0, io.SeekCurrent)
		m.lane.Advance(m.transfer, m.start+offset)
	}
	return n, err
}
