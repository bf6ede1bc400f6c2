version: "2"
run:
  build-tags: [interop]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling, common-false-positives]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [omnimcp]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
