// The path is outside rekap's, so the compiler shows this module only what any other program sees.
module example.com/rekap-client

go 1.26.0

require (
	github.com/rekap/rekap v0.0.0
	google.golang.org/grpc v1.85.0
	google.golang.org/protobuf v1.36.12
)

require (
	golang.org/x/net v0.63.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.44.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20261202194610-22e8acf14972 // indirect
)

// rekap is not published, so point this at your clone.
replace github.com/rekap/rekap => ../..
