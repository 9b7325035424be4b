// Package scripts holds the scripts that the binary can print.
package scripts

import _ "embed" // For go:embed.

// Spark is muster_spark.py.
//
//go:embed muster_spark.py
var Spark string
