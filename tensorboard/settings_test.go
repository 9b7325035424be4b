package tensorboard

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestArguments(t *testing.T) {
	const base, at = "--reload_multifile=true|--port=7|", "http://10.0.0.1:7/"
	const usual = base + "--logdir=/out|--host=10.0.0.1"
	for _, c := range []struct{ variable, args, url string }{
		{"TB_MODEL_DIR=", usual, at},
		{"TB_MODEL_DIR=/my models", base + "--logdir=/my models|--host=10.0.0.1", at},
		{`TB_EXTRA_ARGS=--window_title 'a "b"' "c d" e\ f ''`, usual + `|--window_title|a "b"|c d|e f|`, at},
		{"TB_EXTRA_ARGS=$HOME ~ * $(id) `id a;b c|d>e #f\r\n", usual + "|$HOME|~|*|$(id)|`id|a;b|c|d>e|#f", at},
		{"TB_EXTRA_ARGS=--path_prefix /a --path_prefix=/tb/", usual + "|--path_prefix|/a|--path_prefix=/tb/", at + "tb/"},
		{"TB_EXTRA_ARGS=--bind_all", base + "--logdir=/out|--bind_all", at},
		{"TB_EXTRA_ARGS=--host 0.0.0.0", usual + "|--host|0.0.0.0", at},
		{"TB_EXTRA_ARGS=--host=::1", usual + "|--host=::1", "http://[::1]:7/"},
		{"TB_EXTRA_ARGS=--logdir_spec a:/b", base + "--host=10.0.0.1|--logdir_spec|a:/b", at},
	} {
		args, url, err := arguments(Options{Env: []string{c.variable}, Dirs: []string{"/out"}, Host: "10.0.0.1", Port: 7}, t.TempDir())
		if got := strings.Join(args, "|"); err != nil || got != c.args || url != c.url {
			t.Errorf("%s:\n got %s at %s (%v)\nwant %s at %s", c.variable, got, url, err, c.args, c.url)
		}
	}
}

func TestBadExtraArguments(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for extra, want := range map[string]string{
		"--window_title 'open": "close its quote",
		"--port 0":             "from 1 to 65535",
		"--port=default":       "from 1 to 65535",
		"--port=" + strconv.Itoa(taken.Addr().(*net.TCPAddr).Port): "already in use",
	} {
		_, _, err := arguments(Options{Env: []string{"TB_EXTRA_ARGS=" + extra}, Dirs: []string{"/out"}, Host: "127.0.0.1"}, t.TempDir())
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "TB_EXTRA_ARGS") {
			t.Errorf("%s: got %v, want %q", extra, err, want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	got := environment([]string{
		"CUDA_VISIBLE_DEVICES=0", "TF_CONFIG={}", "RANK=1", "RANKING=kept", "PET_NNODES=2", "MUSTER_SECRET=s", "TMPDIR=/old",
	}, "/scratch")
	if want := []string{"RANKING=kept", "CUDA_VISIBLE_DEVICES=", "TMPDIR=/scratch", "no_grpc_proxy=localhost"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinger(t *testing.T) {
	const name = "TB_TERMINATION_TIMEOUT_SECONDS"
	for text, want := range map[string]time.Duration{"": 30 * time.Second, "0": 0, "1.5\r\n": 1500 * time.Millisecond} {
		if got, err := Linger([]string{name + "=" + text}); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"-1", "NaN", "inf", "1e30", "5m"} {
		if _, err := Linger([]string{name + "=" + text}); err == nil || !strings.Contains(err.Error(), name+" is "+strconv.Quote(text)) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestIsEventFile(t *testing.T) {
	for name, want := range map[string]bool{"train/events.out.tfevents.1.host.v2": true, "tfevents/ckpt-1.index": false} {
		if IsEventFile(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, file := range []string{
		"venv/pyvenv.cfg", "venv/bin/tensorboard", "shims/python", "shims/tensorboard", "bare/python", "path/tensorboard", "odd/tensorboard/file",
	} {
		write(t, file, "")
	}
	if err := os.Symlink(dir+"/bare/python", "venv/bin/python"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ path, python, want string }{
		{"odd:path", "", "/path/tensorboard"},
		{"path", "./venv/bin/python", "/venv/bin/python /venv/bin/tensorboard"},
		{"path:shims", "python", "/shims/tensorboard"},
		{"path", "bare/python", "/path/tensorboard"},
		{"odd", "bare/python", ""},
	} {
		argv, err := Find([]string{"PATH=" + c.path}, c.python)
		if got := strings.ReplaceAll(strings.Join(argv, " "), dir, ""); got != c.want || errors.Is(err, ErrMissing) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
