//go:build !nvmlprobe

package devices

// probeImage is empty after a plain "go build", which leaves nvidia-smi.
var probeImage []byte
