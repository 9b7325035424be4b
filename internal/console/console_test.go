package console

import (
	"io"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPlainLeavesNothingThatControlsATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[1;31mred\x1b[0m\tok\r\n": "red\tok\n",
		"10%\r20%\r30%\nnext":          "30%\nnext",
		"\x1b]0;title\a":               "�]0;title�",
		"a\u009b2Jb\u202ec\xff\x7f":    "a�2Jb�c��",
	} {
		if got := Plain(text); got != want {
			t.Errorf("Plain(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestQuotedWordsReadBack(t *testing.T) {
	words := []string{"plain", "", "a b", "it's", "$HOME `x` *", "two\nlines\\ 'é'\x1b7", "--lr=1e-3"}
	line := Quote(words...)
	out, err := exec.Command("bash", "-c", `printf '%s\0' `+line).Output()
	if err != nil || string(out) != strings.Join(words, "\x00")+"\x00" || Line(line) != line {
		t.Errorf("%s gave %q, %v", line, out, err)
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		1234 * time.Microsecond: "1ms", 3449 * time.Millisecond: "3.4s", 10 * time.Minute: "10m", 2 * time.Hour: "2h", 3670 * time.Second: "1h1m10s",
	} {
		if got := Duration(d); got != want {
			t.Errorf("Duration(%v) = %s, want %s", d, got, want)
		}
	}
}

func TestStuckStreamDelaysOneWriteAndKeepsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		s, start := NewStream(w), time.Now()
		for _, text := range []string{"a", "b", "c"} {
			_, _ = io.WriteString(s, text)
		}
		if waited := time.Since(start); waited != stuckAfter {
			t.Errorf("three writes waited %s", waited)
		}
		got := make([]byte, 3)
		if _, err := io.ReadFull(r, got); err != nil || string(got) != "abc" {
			t.Errorf("read %q, %v", got, err)
		}
	})
}
