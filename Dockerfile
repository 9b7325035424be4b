# muster alone, from the static binary that `make build` writes:
#
#   make build && docker build -t muster .
#
# Copy it into a training image:
#
#   COPY --from=muster /muster /entrypoint.sh /
#   ENTRYPOINT ["/muster", "run", "--"]
FROM scratch
COPY bin/muster /muster
COPY scripts/entrypoint.sh /entrypoint.sh
ENTRYPOINT ["/muster", "run", "--"]
