version: 1
name: versioned
command: [sh]
versionAfter: "core "
wiring: [{via: native}]
