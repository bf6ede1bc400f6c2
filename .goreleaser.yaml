version: 2
project_name: omni
builds:
  - main: ./cmd/omni
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{.Version}}"]
    mod_timestamp: "{{.CommitTimestamp}}"
archives:
  - files: [README.md, docs/*]
    format_overrides:
      - goos: windows
        formats: [zip]
