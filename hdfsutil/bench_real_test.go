//go:build real

package hdfsutil

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"muster/internal/testenv/hadoop"
)

// BenchmarkUpload compares the mirror with "hadoop fs -put" in a JVM that is warm already.
func BenchmarkUpload(b *testing.B) {
	b.Setenv("HADOOP_JVM_FLAGS", "-XX:+TieredCompilation")
	c := hadoop.Start(b, hadoop.Options{})
	hadoop.Setenv(b, c.Env()...)
	for _, load := range []struct {
		name        string
		files, size int
	}{{"1GB", 1, 1 << 30}, {"2000x10kB", 2000, 10_000}} {
		source, content := b.TempDir(), strings.Repeat(noise(load.size/1024), 1024)
		for i := range load.files {
			write(b, source, fmt.Sprint(i), content)
		}
		for _, client := range []string{"hadoop", "muster"} {
			b.Run(load.name+"/"+client, func(b *testing.B) {
				run := openStore(b, c.URI+"/tmp/bench")
				for b.Loop() {
					if client == "hadoop" {
						c.FS(b, "-put", source, "/tmp/bench")
					} else {
						mirrorOnce(b, run, source)
					}
					b.StopTimer()
					c.FS(b, "-rm", "-r", "/tmp/bench")
					time.Sleep(2 * time.Second) // The DataNode deletes in the background.
					b.StartTimer()
				}
			})
		}
	}
}

func mirrorOnce(b *testing.B, run Store, source string) {
	s := NewSpool(run, SpoolOptions{Parents: []string{filepath.Dir(source)}, Interval: time.Hour})
	m, err := s.Mirror("files", MirrorOptions{Lead: true})
	must(b, err)
	must(b, os.Rename(source, m.Dir()+"/data"))
	must(b, m.Push(b.Context()))
	must(b, os.Rename(m.Dir()+"/data", source))
	must(b, s.Close(b.Context()))
}
