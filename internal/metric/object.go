package metric

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const mainKey = "metric"

// parseObject returns the numbers of a JSON object, and an error for the fault
// that matters most.
func parseObject(text string) (map[string]float64, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal([]byte(quoteNonFinite(text)), &entries); err != nil {
		return nil, fmt.Errorf(`the metric %s is not valid JSON (%w); write one object, such as {"metric": 0.93}`, quote(text), err)
	}
	all := make(map[string]float64, len(entries))
	var fault error
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		// A number in quotes is as unambiguous as a bare one.
		entry := strings.Trim(string(entries[key]), `"`)
		v, err := Parse(entry)
		switch {
		case err == nil:
			all[key] = v
		case key == mainKey:
			fault = err
		case fault == nil:
			fault = fmt.Errorf("the entry %s of the metric file is left out, as %s is not a finite number; write only numbers there", quote(key), quote(entry))
		}
	}
	if _, ok := entries[mainKey]; !ok {
		fault = fmt.Errorf(`the object %s has no "metric" key; add one with the number that counts`, quote(text))
	}
	return all, fault
}

// quoteNonFinite turns the NaN and Infinity that Python's json module writes
// into strings, so that the rest of the object can be read.
func quoteNonFinite(text string) string {
	token := regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)
	return token.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return `"` + match + `"`
	})
}
