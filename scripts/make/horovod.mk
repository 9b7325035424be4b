.PHONY: test-horovod

# Apart from "make test", because Horovod has to be compiled.
test-horovod: build
	@scripts/env/horovod.sh
	$(NO_METADATA) go test -race -tags horovod -count=1 -run RealHorovod ./e2e
