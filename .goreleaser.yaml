version: 2
project_name: lakesink

env: [GOWORK=off] # only the product's go.mod decides versions

before:
  hooks:
    - mkdir -p bin/completions
    - sh -c 'for shell in bash zsh fish; do go run ./cmd/lakesink completion $shell > bin/completions/lakesink.$shell || exit; done'

builds:
  - main: ./cmd/lakesink
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }} -X main.commit={{ .FullCommit }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files:
      - LICENSE
      - README.md
      - docs
      - deploy/helm
      - {src: bin/completions/*, dst: completions, strip_parent: true}

checksum:
  name_template: checksums.txt

release:
  github: {owner: lakesink, name: lakesink}
  draft: true
