package auth

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

// loadKrb5Conf reads KRB5_CONFIG as MIT's tools do. The library alone follows
// no includes, takes one file, and lets a repeated section replace the first.
func loadKrb5Conf() (*config.Config, error) {
	files := cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	sections := map[string][]string{}
	var missing error
	for _, file := range filepath.SplitList(files) {
		missing = errors.Join(missing, readSections(file, sections, 0))
	}
	if len(sections) == 0 {
		return nil, fmt.Errorf("no Kerberos configuration in %s; set KRB5_CONFIG to the cluster's krb5.conf", files)
	}
	var text strings.Builder
	slices.Reverse(sections["[libdefaults]"]) // For MIT the first value wins, for the library the last.
	for _, name := range []string{"[libdefaults]", "[realms]", "[domain_realm]"} {
		fmt.Fprintf(&text, "%s\n%s\n", name, strings.Join(sections[name], "\n"))
	}
	cfg, err := config.NewFromString(text.String())
	if err != nil && !errors.As(err, new(config.UnsupportedDirective)) {
		return nil, fmt.Errorf("%s: %w", files, errors.Join(err, missing))
	}
	return cfg, nil
}

func readSections(file string, sections map[string][]string, depth int) error {
	data, err := os.ReadFile(file)
	if err != nil || depth > 8 {
		return err
	}
	var section string
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimSpace(line)
		word, rest, _ := strings.Cut(line, " ")
		switch rest = strings.TrimSpace(rest); {
		case word == "include":
			err = errors.Join(err, readSections(rest, sections, depth+1))
		case word == "includedir":
			entries, _ := os.ReadDir(rest)
			for _, entry := range entries {
				if name := entry.Name(); strings.HasSuffix(name, ".conf") || !strings.ContainsAny(name, ".~") {
					err = errors.Join(err, readSections(filepath.Join(rest, name), sections, depth+1))
				}
			}
		case strings.HasPrefix(line, "["):
			section = word
		case section == "[libdefaults]" && !usedDefault(line):
		case line != "":
			sections[section] = append(sections[section], line)
		}
	}
	return err
}

// usedDefault keeps the library to the settings that matter here, since it
// fails on valid forms of others.
func usedDefault(line string) bool {
	key, _, _ := strings.Cut(line, "=")
	return slices.Contains([]string{
		"default_realm", "dns_lookup_kdc", "udp_preference_limit", "clockskew", "ticket_lifetime",
		"default_tkt_enctypes", "default_tgs_enctypes", "permitted_enctypes",
	}, strings.TrimSpace(key))
}

// offering narrows the ciphers to those that the keytab has keys for, or the
// KDC may answer in one that cannot be read.
func offering(cfg *config.Config, keys *keytab.Keytab) *config.Config {
	narrowed := *cfg
	narrowed.LibDefaults.DefaultTktEnctypeIDs = nil
	for _, id := range cfg.LibDefaults.DefaultTktEnctypeIDs {
		for _, entry := range keys.Entries {
			if entry.Key.KeyType == id {
				narrowed.LibDefaults.DefaultTktEnctypeIDs = append(narrowed.LibDefaults.DefaultTktEnctypeIDs, id)
				break
			}
		}
	}
	if len(narrowed.LibDefaults.DefaultTktEnctypeIDs) == 0 {
		return cfg
	}
	return &narrowed
}
