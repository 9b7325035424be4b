//go:build real

package tensorboard

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	gopsnet "github.com/shirou/gopsutil/v3/net"
	"github.com/shirou/gopsutil/v3/process"

	"muster/internal/environ"
	"muster/internal/proctree"
	"muster/internal/testenv"
	"muster/internal/wire"
)

// holdPort binds a socket as an executor does, without listening.
func holdPort(t *testing.T, host string) int {
	ip := netip.MustParseAddr(host)
	family, address := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Addr: ip.As16()})
	if ip.Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Addr: ip.As4()}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(t, syscall.Bind(fd, address))
	address, err = syscall.Getsockname(fd)
	must(t, err)
	if v4, ok := address.(*syscall.SockaddrInet4); ok {
		return v4.Port
	}
	return address.(*syscall.SockaddrInet6).Port
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts real TensorBoard, found beside its interpreter, behind a proxy that does not work.
func serve(t *testing.T, host, extra string, dirs ...string) (*Board, string) {
	checkCleanUp(t)
	env := environ.Set(testenv.PythonEnv(t, "tensorflow"),
		"PATH=/usr/bin:/bin", "http_proxy=http://127.0.0.1:9", "TB_EXTRA_ARGS=--reload_interval 1 "+extra)
	b := start(t, Options{
		Start: proctree.StartHelper, Env: env, Python: testenv.Tool(t, "tensorflow", "python"),
		Dirs: dirs, Host: host, Port: holdPort(t, host),
	})
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	address, err := b.Wait(ctx)
	must(t, err)
	return b, address
}

// eventually waits for get to return want.
func eventually[T any](t *testing.T, want T, get func() T) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		diff := cmp.Diff(want, get())
		if diff == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(diff)
		}
	}
}

// fetch leaves the reply empty while TensorBoard has nothing to say.
func fetch(t *testing.T, address string, reply any) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(address)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		must(t, json.NewDecoder(response.Body).Decode(reply))
	}
}

// checkGrowingFiles appends to two event files in turn, as two members of a gang do.
func checkGrowingFiles(t *testing.T, address, dir, run string) {
	must(t, os.MkdirAll(dir, 0o755))
	var want []float64
	for step, writer := range []string{"a", "b", "a"} {
		file, err := os.OpenFile(filepath.Join(dir, "events.out.tfevents.1."+writer), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		must(t, err)
		event := wire.Message{}.AddDouble(1, float64(time.Now().Unix())).AddInt(2, uint64(step))
		_, err = file.Write(appendRecord(nil, event.AddBytes(5, wire.Message{}.AddBytes(1, wire.Message{}.AddString(1, "loss").AddFloat(2, float32(step)/2)))))
		must(t, err)
		must(t, file.Close())

		want = append(want, float64(step)/2)
		eventually(t, want, func() (losses []float64) {
			var points [][3]float64
			fetch(t, address+"data/plugin/scalars/scalars?tag=loss&run="+url.QueryEscape(run), &points)
			for _, point := range points {
				losses = append(losses, point[2])
			}
			return losses
		})
	}
}

// checkTrials writes trials under dir and finds them in the HParams view.
func checkTrials(t *testing.T, address, dir string) {
	must(t, WriteHParams(dir+"/first", "first", map[string]any{"lr": 0.01, "layers": int64(3), "opt": "adam ✓", "odd": math.Inf(1)}, new(0.0)))
	must(t, WriteHParams(dir+"/g.1/second", "second", map[string]any{"lr": 0.0, "layers": int64(-1), "opt": "\xff", "odd": int64(1<<53 + 1)}, new(-2.5)))
	must(t, WriteHParams(dir+"/failed", "failed", map[string]any{"lr": 1.0, "layers": int64(0), "opt": "", "odd": "x"}, nil))

	query := url.QueryEscape(`{"allowedStatuses":["STATUS_UNKNOWN"],"sliceSize":10}`)
	eventually(t, map[string]string{
		"first":  `{"layers":3,"lr":0.01,"odd":"+Inf","opt":"adam ✓"} metric=0`,
		"second": `{"layers":-1,"lr":0,"odd":"9007199254740993","opt":"�"} metric=-2.5`,
		"failed": `{"layers":0,"lr":1,"odd":"x","opt":""}`,
	}, func() map[string]string {
		var reply struct {
			SessionGroups []struct {
				Name         string
				Hparams      map[string]any
				MetricValues []struct {
					Name  struct{ Tag string }
					Value float64
				}
			}
		}
		fetch(t, address+"data/plugin/hparams/session_groups?request="+query, &reply)
		trials := map[string]string{}
		for _, group := range reply.SessionGroups {
			params, _ := json.Marshal(group.Hparams)
			trials[group.Name] = string(params)
			for _, metric := range group.MetricValues {
				trials[group.Name] += fmt.Sprintf(" %s=%v", metric.Name.Tag, metric.Value)
			}
		}
		return trials
	})
}

// readers returns the live processes that have dir in their arguments.
func readers(t *testing.T, dir string) (pids []int32) {
	all, err := process.Processes()
	must(t, err)
	for _, p := range all {
		if line, _ := p.Cmdline(); strings.Contains(line, dir) {
			pids = append(pids, p.Pid)
		}
	}
	return pids
}

func TestRealOneDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not yet, made: here")
	const host = "127.0.0.2"
	b, address := serve(t, host, "", dir)
	checkGrowingFiles(t, address, dir+"/train", "train")
	checkTrials(t, address, dir)

	var listening []string
	for _, pid := range readers(t, dir) {
		sockets, err := gopsnet.ConnectionsPid("tcp", pid)
		must(t, err)
		for _, socket := range sockets {
			if socket.Status == "LISTEN" {
				listening = append(listening, socket.Laddr.IP)
			}
		}
	}
	// The other is its data server, on whichever address localhost has.
	others := slices.DeleteFunc(slices.Clone(listening), func(ip string) bool { return ip == host })
	if len(listening) != 2 || len(others) != 1 || !netip.MustParseAddr(others[0]).IsLoopback() {
		t.Errorf("it listens on %v", listening)
	}

	b.Stop()
	eventually(t, nil, func() []int32 { return readers(t, dir) })
}

// With several directories TensorBoard reads in Python, and not through its data server.
func TestRealSeveralDirectoriesOnIPv6UnderAPrefix(t *testing.T) {
	one, two := filepath.Join(t.TempDir(), "a,b:c"), t.TempDir()
	must(t, os.Mkdir(one, 0o755))
	_, address := serve(t, "::1", "--path_prefix /tb/", "app/run,1:"+one, "run.2:"+two)
	if !strings.HasPrefix(address, "http://[::1]:") || !strings.HasSuffix(address, "/tb/") {
		t.Errorf("URL is %s", address)
	}
	checkGrowingFiles(t, address, one+"/train", "app/run_1/train")
	checkTrials(t, address, two)
}
