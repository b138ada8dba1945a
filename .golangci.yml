version: "2"
linters:
  enable: [depguard, errorlint, misspell, nilerr, nolintlint, revive, unconvert]
  settings:
    # The direction of imports. Each rule lists the packages of this module that its files may import.
    depguard:
      rules:
        rules:
          list-mode: lax
          files: ["**/core/**", "**/internal/logging/**", "**/internal/coalesce/**", "**/internal/rpcstream/**", "**/internal/subprocess/**", "!$test"]
          deny: &module
            - pkg: github.com/goal-sidecar/goal-sidecar
              desc: imports point from cli down to core; see docs/architecture.md
        types:
          list-mode: lax
          files: ["**/schema/*.go", "**/internal/text/**", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema$
            - github.com/goal-sidecar/goal-sidecar/internal/text
          deny: *module
        stores:
          list-mode: lax
          files: ["**/sqlite/**", "**/postgres/**", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema
            - github.com/goal-sidecar/goal-sidecar/internal/text
            - github.com/goal-sidecar/goal-sidecar/internal/logging
            - github.com/goal-sidecar/goal-sidecar/internal/store$
          deny: *module
        store-tools:
          list-mode: lax
          files: ["**/internal/store/**", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema
            - github.com/goal-sidecar/goal-sidecar/internal/text
            - github.com/goal-sidecar/goal-sidecar/internal/logging
            - github.com/goal-sidecar/goal-sidecar/internal/store
            - github.com/goal-sidecar/goal-sidecar/internal/transcript
            - github.com/goal-sidecar/goal-sidecar/sqlite
            - github.com/goal-sidecar/goal-sidecar/postgres
          deny: *module
        service:
          list-mode: lax
          files: ["**/methods/**", "**/internal/goaltools/**", "**/internal/slash/**", "**/internal/limits/**", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema
            - github.com/goal-sidecar/goal-sidecar/internal/text
            - github.com/goal-sidecar/goal-sidecar/internal/logging
            - github.com/goal-sidecar/goal-sidecar/methods/internal
            - github.com/goal-sidecar/goal-sidecar/internal/store$
            - github.com/goal-sidecar/goal-sidecar/internal/goaltools
            - github.com/goal-sidecar/goal-sidecar/internal/slash
            - github.com/goal-sidecar/goal-sidecar/internal/transcript
            - github.com/goal-sidecar/goal-sidecar/internal/limits
            - github.com/goal-sidecar/goal-sidecar/internal/metering/pricing
          deny: *module
        driver:
          list-mode: lax
          files: ["**/internal/driver/**", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema
            - github.com/goal-sidecar/goal-sidecar/internal/text
            - github.com/goal-sidecar/goal-sidecar/internal/logging
            - github.com/goal-sidecar/goal-sidecar/methods
            - github.com/goal-sidecar/goal-sidecar/internal/errorclass
          deny: *module
        transport:
          list-mode: lax
          files: ["**/rpc/**", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema
            - github.com/goal-sidecar/goal-sidecar/internal/text
            - github.com/goal-sidecar/goal-sidecar/internal/logging
            - github.com/goal-sidecar/goal-sidecar/methods
            - github.com/goal-sidecar/goal-sidecar/internal/driver
            - github.com/goal-sidecar/goal-sidecar/internal/coalesce
            - github.com/goal-sidecar/goal-sidecar/internal/rpcstream
          deny: *module
        go-client:
          list-mode: lax
          files: ["**/clients/go/*.go", "!$test"]
          allow:
            - github.com/goal-sidecar/goal-sidecar/core
            - github.com/goal-sidecar/goal-sidecar/schema
            - github.com/goal-sidecar/goal-sidecar/internal/rpcstream
          deny: *module
        below-cli:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/testutil/**", "!**/internal/store/**", "!$test"]
          deny:
            - {pkg: github.com/goal-sidecar/goal-sidecar/internal/cli, desc: only cmd imports the command}
            - {pkg: github.com/goal-sidecar/goal-sidecar/internal/testutil, desc: only tests import test utilities}
            - {pkg: github.com/goal-sidecar/goal-sidecar/rpc, desc: only cli imports the transports}
            - {pkg: github.com/goal-sidecar/goal-sidecar/sqlite, desc: the store is reached through methods}
            - {pkg: github.com/goal-sidecar/goal-sidecar/postgres, desc: the store is reached through methods}
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
formatters:
  enable: [gofmt]
