version: "2"

run:
  tests: true
  build-tags: [upgrade]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # A pattern that matches no file fails nothing, so scripts/check-boundaries breaks each rule.
      rules:
        services-talk-through-topics:
          files: ["**/services/**"]
          list-mode: lax
          allow:
            # The compiler keeps a service's internal packages from the others.
            - github.com/rekap/rekap/services/joiner/internal
            - github.com/rekap/rekap/services/perekam/internal
            - github.com/rekap/rekap/services/perekap/internal
            - github.com/rekap/rekap/services/sink/internal
          deny:
            - pkg: github.com/rekap/rekap/services
              desc: services never import each other
        only-commands-know-the-services:
          files: ["$all", "!**/services/**", "!**/internal/cli/**", "!**/internal/app/**", "!**/internal/check/**", "!**/bench/**"]
          deny:
            - pkg: github.com/rekap/rekap/services
              desc: shared code does not depend on a service
        logic-is-pure:
          files:
            - "**/internal/runtime/stream/*.go"
            - "**/internal/runtime/timed/*.go"
            - "**/internal/runtime/shuffle/*.go"
            - "**/internal/serde/**"
            - "!**/internal/serde/protobuf/*.go"
            - "**/internal/window/*.go"
            - "**/internal/measure/*.go"
            - "**/joiner/internal/join/*.go"
            - "**/internal/diagnose/*.go"
            - "**/internal/advise/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - bytes
            - cmp
            - container/heap
            - crypto/sha256
            - encoding
            - errors
            - fmt
            - hash/crc32
            - iter
            - maps
            - math
            - regexp
            - slices
            - strconv
            - strings
            - sync
            - time
            - unicode/utf8
            - unsafe
            - github.com/DataDog/sketches-go
            - github.com/axiomhq/hyperloglog
            - github.com/expr-lang/expr
            - github.com/go-json-experiment/json/jsontext
            - github.com/hashicorp/golang-lru/v2/simplelru
            - github.com/holiman/uint256
            - github.com/ncruces/go-strftime
            - github.com/tidwall/gjson
            - github.com/twmb/avro
            - github.com/zeebo/xxh3
            - github.com/rekap/rekap/internal/serde
            - github.com/rekap/rekap/internal/settings
            - github.com/rekap/rekap/services/joiner/internal
            - github.com/rekap/rekap/services/perekap/internal/measure
            - github.com/rekap/rekap/internal/runtime/stream
            - github.com/rekap/rekap/internal/runtime/timed
            - github.com/rekap/rekap/internal/runtime/hashindex
            - github.com/rekap/rekap/pkg/event
        tasks-see-only-interfaces:
          files: ["**/internal/runtime/task/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/rekap/rekap/internal/runtime/stream
            - github.com/rekap/rekap/internal/runtime/hashindex
            - github.com/rekap/rekap/internal/runtime/shuffle
            - github.com/rekap/rekap/internal/runtime/state$
        the-runtime-needs-no-server:
          files:
            - "**/internal/runtime/**"
            - "**/internal/kafka/**"
            - "**/internal/database/**"
            - "**/internal/telemetry/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rekap/rekap/internal/runtime
            - github.com/rekap/rekap/internal/kafka
            - github.com/rekap/rekap/internal/database
            - github.com/rekap/rekap/internal/serde
            - github.com/rekap/rekap/internal/telemetry
          deny:
            - pkg: github.com/rekap/rekap
              desc: the runtime and what it imports know neither the gRPC shell nor the protos
        commands-assemble-nothing:
          files: ["**/internal/cli/*.go", "!$test"]
          deny:
            - pkg: github.com/rekap/rekap/internal/server$
              desc: internal/app assembles a process
            - pkg: github.com/rekap/rekap/internal/runtime/engine
              desc: internal/app assembles a process
            - pkg: github.com/rekap/rekap/internal/embedded
              desc: internal/app opens the stores
            - pkg: github.com/rekap/rekap/internal/database
              desc: internal/app opens the stores
        one-kafka-layer:
          files: ["$all", "!**/internal/kafka/**", "!**/bench/**", "!**/examples/**", "!**/internal/testing/kafkatest/**", "!$test"]
          deny:
            - pkg: github.com/confluentinc/confluent-kafka-go
              desc: go through internal/kafka, which knows the client's traps
        public-packages-stand-alone:
          files: ["**/pkg/**", "!$test"]
          deny:
            - pkg: github.com/rekap/rekap/internal
              desc: users import these, and should need neither cgo nor a server library
  exclusions:
    generated: strict
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/rekap/rekap

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
