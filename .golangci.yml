version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exptostd
    - funlen
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (net.Conn).SetDeadline
        - (net.Conn).SetReadDeadline
        - (net.Conn).SetWriteDeadline
    funlen:
      lines: 90
      statements: 60
    gocognit:
      min-complexity: 35
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: waitgroup-by-value
    # Imports point down this list only: each rule denies what stands above it,
    # and metadata may use nothing of tier but tier/bucket. Tests may reach up,
    # to agent/agenttest for one; the compiler keeps that to external test
    # packages, since anything else would be a cycle.
    depguard:
      rules:
        agent:
          files: ["${config-path}/agent/*.go", "!$test"]
          deny: [pkg: firn/cmd]
        agent-recovery:
          files: ["${config-path}/agent/recovery/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$]
        agent-console:
          files: ["${config-path}/agent/console/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$]
        agent-api:
          files: ["${config-path}/agent/api/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/console]
        agent-status:
          files: ["${config-path}/agent/status/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api]
        agent-group:
          files: ["${config-path}/agent/group/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/txn]
        agent-txn:
          files: ["${config-path}/agent/txn/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group]
        agent-coordinator:
          files: ["${config-path}/agent/coordinator/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group, pkg: firn/agent/txn]
        agent-replica:
          files: ["${config-path}/agent/replica/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group, pkg: firn/agent/txn, pkg: firn/agent/coordinator]
        agent-fleet:
          files: ["${config-path}/agent/fleet/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group, pkg: firn/agent/txn, pkg: firn/agent/coordinator, pkg: firn/agent/replica]
        agent-peer:
          files: ["${config-path}/agent/peer/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group, pkg: firn/agent/txn, pkg: firn/agent/coordinator, pkg: firn/agent/replica, pkg: firn/agent/fleet]
        agent-auth:
          files: ["${config-path}/agent/auth/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group, pkg: firn/agent/txn, pkg: firn/agent/coordinator, pkg: firn/agent/replica, pkg: firn/agent/fleet, pkg: firn/agent/peer, pkg: firn/agent/quota]
        agent-quota:
          files: ["${config-path}/agent/quota/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent$, pkg: firn/agent/recovery, pkg: firn/agent/console, pkg: firn/agent/api, pkg: firn/agent/status, pkg: firn/agent/group, pkg: firn/agent/txn, pkg: firn/agent/coordinator, pkg: firn/agent/replica, pkg: firn/agent/fleet, pkg: firn/agent/peer, pkg: firn/agent/auth]
        metadata-controller:
          files: ["${config-path}/metadata/controller/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold, pkg: firn/tier/hot, pkg: firn/tier/producer]
        metadata-store:
          files: ["${config-path}/metadata/store/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata/controller, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold, pkg: firn/tier/hot, pkg: firn/tier/producer]
        metadata:
          files: ["${config-path}/metadata/*.go", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata/controller, pkg: firn/metadata/store, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold, pkg: firn/tier/hot, pkg: firn/tier/producer]
        metadata-settings:
          files: ["${config-path}/metadata/settings/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata/controller, pkg: firn/metadata/store, pkg: firn/metadata$, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold, pkg: firn/tier/hot, pkg: firn/tier/producer]
        tier:
          files: ["${config-path}/tier/*.go", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata]
        tier-compact:
          files: ["${config-path}/tier/compact/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier$]
        tier-cold:
          files: ["${config-path}/tier/cold/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier$, pkg: firn/tier/compact]
        tier-hot:
          files: ["${config-path}/tier/hot/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold]
        tier-producer:
          files: ["${config-path}/tier/producer/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold, pkg: firn/tier/hot]
        tier-bucket:
          files: ["${config-path}/tier/bucket/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier$, pkg: firn/tier/compact, pkg: firn/tier/cold, pkg: firn/tier/hot, pkg: firn/tier/producer]
        wire:
          files: ["${config-path}/wire/*.go", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier]
        wire-batch:
          files: ["${config-path}/wire/batch/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier, pkg: firn/wire$]
        wire-kafkaerr:
          files: ["${config-path}/wire/kafkaerr/**", "!$test"]
          deny: [pkg: firn/cmd, pkg: firn/agent, pkg: firn/metadata, pkg: firn/tier, pkg: firn/wire$, pkg: firn/wire/batch]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [funlen]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
