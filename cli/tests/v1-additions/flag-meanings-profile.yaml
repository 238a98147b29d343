version: 1
name: flag-meanings
command: [sh]
gpuLimitFlag: --gpus
keepEmptyFlags: {--shrink: when-false, --threshold: when-zero, --gpus: with-minimum}
wiring: [{via: native}]
