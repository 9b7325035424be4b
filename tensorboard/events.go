package tensorboard

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// IsEventFile reports whether TensorBoard would read a file of this name or path.
func IsEventFile(name string) bool {
	return strings.Contains(path.Base(name), "tfevents")
}

// WriteHParams adds an event file to dir, with which the HParams view lists a trial, its parameters
// (float64, int64 or string) and, unless metric is nil, a "metric" column. Each trial needs its own dir.
func WriteHParams(dir, trial string, params map[string]any, metric *float64) error {
	now := time.Now()
	seconds := float64(now.UnixMicro()) / 1e6

	// SessionStartInfo, in tensorboard/plugins/hparams/plugin_data.proto.
	var session message
	for _, name := range slices.Sorted(maps.Keys(params)) {
		session = session.nested(1, message{}.text(1, name).nested(2, value(params[name])))
	}
	session = session.text(4, trial).double(5, seconds)

	// Event, in tensorboard/compat/proto/event.proto, with a Summary of one Value.
	event := func(v message) message { return message{}.double(1, seconds).nested(5, message{}.nested(1, v)) }
	plugin := message{}.text(1, "hparams").nested(2, message{}.nested(3, session))

	file := appendRecord(nil, message{}.double(1, seconds).text(3, "brain.Event:2"))
	file = appendRecord(file, event(message{}.text(1, "_hparams_/session_start_info").nested(9, message{}.nested(1, plugin))))
	if metric != nil {
		file = appendRecord(file, event(message{}.text(1, "metric").float(2, float32(*metric))))
	}

	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		name := fmt.Sprintf("events.out.tfevents.%d.%09d.hparams", now.Unix(), now.Nanosecond())
		err = os.WriteFile(filepath.Join(dir, name), file, 0o666)
	}
	if err != nil {
		return fmt.Errorf("write the trial for TensorBoard: %w", err)
	}
	return nil
}

// value encodes a google.protobuf.Value. A number that JSON would not carry exactly becomes text.
func value(v any) message {
	switch v := v.(type) {
	case float64:
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			return message{}.double(2, v)
		}
	case int64:
		if -1<<53 <= v && v <= 1<<53 {
			return message{}.double(2, float64(v))
		}
	}
	return message{}.text(3, fmt.Sprint(v))
}

// appendRecord frames data as a TFRecord: its length, then itself, each followed by a masked checksum.
func appendRecord(file, data []byte) []byte {
	for _, part := range [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(data))), data} {
		sum := crc32.Checksum(part, crc32.MakeTable(crc32.Castagnoli))
		file = binary.LittleEndian.AppendUint32(append(file, part...), (sum>>15|sum<<17)+0xa282ead8)
	}
	return file
}

// message is an encoded protocol buffer. Each method adds a field.
type message []byte

func (m message) nested(field protowire.Number, inner message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), inner)
}

// text mends invalid UTF-8, for which a reader would reject the whole message.
func (m message) text(field protowire.Number, s string) message {
	return m.nested(field, message(strings.ToValidUTF8(s, "\uFFFD")))
}

func (m message) double(field protowire.Number, x float64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), math.Float64bits(x))
}

func (m message) float(field protowire.Number, x float32) message {
	return protowire.AppendFixed32(protowire.AppendTag(m, field, protowire.Fixed32Type), math.Float32bits(x))
}
