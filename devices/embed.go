//go:build nvmlprobe

package devices

import _ "embed" // For the directive below.

// probeImage is ./nvmlprobe, as "make build" compiles it.
//
//go:embed probe.bin
var probeImage []byte
