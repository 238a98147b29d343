module nodelab.dev/protobuf-fields

go 1.22
