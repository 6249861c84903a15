# Build from the top of the repository: docker build -f deploy/Dockerfile -t rekap .
FROM golang:1.26.8-bookworm AS build
WORKDIR /src
# A layer keeps the modules, because the builder without buildx has no cache mounts.
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
# librdkafka is linked in through cgo, so the program needs the glibc of this Debian, and nothing else.
RUN CGO_ENABLED=1 GOWORK=off go build -trimpath \
    -ldflags="-s -w -X github.com/rekap/rekap/internal/cli.version=$VERSION" -o /out/rekap ./cmd/rekap && mkdir /out/data

FROM gcr.io/distroless/base-debian12:nonroot@sha256:7f0c72cd138b442ae0deeb69c08b1acf5525439ba251a49ad93c320a061567e5
COPY --from=build /out/rekap /rekap
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
EXPOSE 7070 7080
ENTRYPOINT ["/rekap"]
CMD ["--help"]
