module nodelab.dev/clockwork

go 1.22
