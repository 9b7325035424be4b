package search

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestKeyIsReadable(t *testing.T) {
	p := Point{listed("lr", "1e-4"), listed("data", "hdfs://a b/é&x=1%")}
	if got, want := p.Key(), "lr=1e-4&data=hdfs%3A%2F%2Fa%20b%2F%C3%A9%26x%3D1%25"; got != want {
		t.Errorf("Key = %s, want %s", got, want)
	}
}

func FuzzKeysAreSafeAndDistinct(f *testing.F) {
	long := strings.Repeat("é", 300)
	f.Add("1&b=2", "3", "1", "2&b=3")
	f.Add("a b", "", "a+b", "")
	f.Add("/", "..", "%2F", "..")
	f.Add(long, "1", long, "2")
	f.Add("x"+long, ":", "xx"+long, "~")
	f.Fuzz(func(t *testing.T, a1, b1, a2, b2 string) {
		keys := []string{Point{listed("a", a1), listed("b", b1)}.Key(), Point{listed("a", a2), listed("b", b2)}.Key()}
		if (keys[0] == keys[1]) != (a1 == a2 && b1 == b2) {
			t.Errorf("keys %q", keys)
		}
		for _, key := range keys {
			if _, err := url.PathUnescape(key); err != nil || len(key) > maxKeySize || strings.ContainsAny(key, "/: *?\x00\n") {
				t.Errorf("unsafe key %q: %v", key, err)
			}
		}
	})
}

func TestJSON(t *testing.T) {
	for text, want := range map[string]string{
		"3": "3", "0": "0", "1.0": "1.0", "1e-4": "1e-4", ".5": "0.5", "5.": "5.0", "+7": "7",
		"12345678901234567890": "12345678901234567890",
		"007":                  `"007"`, "NaN": `"NaN"`, "1e999": `"1e999"`, "0x10": `"0x10"`, "1_0": `"1_0"`,
		"true": `"true"`, `a"\`: `"a\"\\"`,
	} {
		v := listed("k", text)
		got := Point{v, listed("a", "b")}.JSON()
		if string(got) != `{"k":`+want+`,"a":"b"}` || !json.Valid(got) || v.Number == strings.HasPrefix(want, `"`) {
			t.Errorf("%s: JSON %s, Number %v; want %s", text, got, v.Number, want)
		}
	}
}

func TestValuesArriveAsTyped(t *testing.T) {
	for spec, want := range map[string][]string{
		`0.10,1E-3,007`:      {"0.10", "1E-3", "007"},
		`../a,../b,x..y`:     {"../a", "../b", "x..y"},
		`64\,64,128`:         {"64,64", "128"},
		`\d+,C:\\,\\\,,end\`: {`\d+`, `C:\`, `\,`, `end\`},
		`a=b, $(id) ,{k}`:    {"a=b", " $(id) ", "{k}"},
		`-1..1`:              {"-1", "0", "1"},
		`2 .. 3`:             {"2", "3"},
	} {
		var got []string
		for _, trial := range drain(start(t, config("list", "k="+spec))) {
			got = append(got, trial.Point[0].Text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", spec, got, want)
		}
	}
}
