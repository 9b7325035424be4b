package mirror

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"muster/internal/record"
)

// escape turns a local name into one that HDFS takes. A colon and a byte that
// is not UTF-8 become %XX, and so does a "%" that would be read as such a code.
func escape(name string) string {
	var b strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		if _, coded := code(name[i:]); coded || r == ':' || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&b, "%%%02X", name[i])
		} else {
			b.WriteString(name[i : i+size])
		}
		i += size
	}
	return b.String()
}

// unescape undoes escape. It never yields a slash or a dot that was not there.
func unescape(name string) string {
	var b strings.Builder
	for i := 0; i < len(name); i++ {
		if c, coded := code(name[i:]); coded {
			b.WriteByte(c)
			i += 2
		} else {
			b.WriteByte(name[i])
		}
	}
	return b.String()
}

// code reads the escape that opens s, if one does.
func code(s string) (byte, bool) {
	if len(s) < 3 || s[0] != '%' || s[1:3] != strings.ToUpper(s[1:3]) {
		return 0, false
	}
	c, err := strconv.ParseUint(s[1:3], 16, 8)
	return byte(c), err == nil && (c == ':' || c == '%' || c >= utf8.RuneSelf)
}

// grows reports whether a file is of use while it is still being written.
func grows(name string) bool {
	switch path.Ext(name) {
	case ".log", ".out", ".err", ".jsonl", ".csv":
		return true
	}
	return record.IsEventFile(name)
}

// A file is one version of a name, here or in the store.
type file struct {
	name string
	stamp
	source string // Where to read it.
	data   []byte // Its content, if that was read ahead.
}

// oldestFirst is the order of transfers. File times tick only every few
// milliseconds; within one tick an index is known by its name or its small size.
func oldestFirst(a, b *file) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(indexRank(a.name), indexRank(b.name)),
		cmp.Compare(b.Size, a.Size), strings.Compare(a.name, b.name))
}

func indexRank(name string) int {
	if base := path.Base(name); base == "checkpoint" || strings.HasPrefix(base, "latest") {
		return 1
	}
	return 0
}
