package checkpoint

import "time"

const pushInterval = 100 * time.Millisecond
