version: 1
name: clocks
command: [sh]
wiring:
  - {via: native}
  - {via: native, clock: wall, args: [--qps=500]}
knownDeviations: [{scenario: throttling, clock: virtual, version: "1", reason: It hammers.}]
