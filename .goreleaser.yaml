# Run by `make dist`. Each target is a build of its own, so that DIST_TARGETS can choose among them.
version: 2
project_name: firn

snapshot:
  version_template: "{{ .Version }}-dev.{{ .ShortCommit }}"

builds:
  - &build
    id: linux_amd64
    targets: [linux_amd64]
    skip: '{{ not (contains .Env.DIST_TARGETS "linux_amd64") }}'
    main: ./cmd/firn
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: linux_arm64
    targets: [linux_arm64]
    skip: '{{ not (contains .Env.DIST_TARGETS "linux_arm64") }}'
  - <<: *build
    id: darwin_amd64
    targets: [darwin_amd64]
    skip: '{{ not (contains .Env.DIST_TARGETS "darwin_amd64") }}'
  - <<: *build
    id: darwin_arm64
    targets: [darwin_arm64]
    skip: '{{ not (contains .Env.DIST_TARGETS "darwin_arm64") }}'

archives:
  - wrap_in_directory: true
    files: [LICENSE, README*, monitoring/alerts.yml, monitoring/dashboard.json]

nfpms:
  - formats: [deb]
    maintainer: The Firn project
    description: Kafka-protocol broker that keeps its data in a bucket
    section: net
    dependencies: [ca-certificates]
    contents:
      - { src: terraform/boot/firn.service, dst: /usr/lib/systemd/system/firn.service }
      - { src: packaging/firn.env, dst: /etc/firn/firn.env, type: config|noreplace, file_info: { mode: 0600 } }
      - { src: LICENSE, dst: /usr/share/doc/firn/copyright }

dockers:
  - goarch: amd64
    use: buildx
    image_templates: ["firn:{{ .Version }}-amd64"]
    build_flag_templates: [--target=release, --platform=linux/amd64]
  - goarch: arm64
    use: buildx
    image_templates: ["firn:{{ .Version }}-arm64"]
    build_flag_templates: [--target=release, --platform=linux/arm64]

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
