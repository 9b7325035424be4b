ARCHES ?= amd64 arm64
DIST ?= dist
PREFIX ?= /usr/local

.PHONY: dist install
dist:
	scripts/dist.sh '$(VERSION)' '$(DIST)' $(ARCHES)

install: build
	install -D -m 755 bin/muster '$(DESTDIR)$(PREFIX)/bin/muster'
