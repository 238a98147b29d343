version: 1
name: zonal
command: [sh]
wiring: [{via: native, cloud: gce, onlyZonalGroups: true}]
